"""The node types that ship with Dagwright. Each registers by entry point, as a plugin does."""
