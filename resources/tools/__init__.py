"""The tool kinds that ship with Dagwright."""
