"""Managing organisations, their members and keys."""
