"""What moves a run: intake, flow rules, the driver, recovery and restart."""
