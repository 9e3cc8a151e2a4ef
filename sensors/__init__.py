"""What notices that a run should start."""
