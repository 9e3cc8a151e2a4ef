"""The debugger on the terminal: its loop, its commands, and how it writes places."""
