"""Everything that notices that a run should start.

There is a module for each trigger kind. `listeners` polls their sources, `automations` defines the Dagster
sensors and schedules that request the runs, `daemons` keeps Dagster's daemons running, and `fast_path`
is the shortcut for chat messages and events.
"""
