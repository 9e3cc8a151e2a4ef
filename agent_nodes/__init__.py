"""The node contract, expressions, and one file per node type."""
