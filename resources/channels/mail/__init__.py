"""The parts of a mailbox: its account, the two protocols, and reading and writing a mail."""
