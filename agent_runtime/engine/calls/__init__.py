"""What a node can do through its step. Each is a journaled call."""
