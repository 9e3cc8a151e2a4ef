"""Everything that notices that a run should start.

There is a module for each trigger kind. `listeners` polls their sources and stores what arrives, and
`deliveries` takes in webhooks' requests. `automations` defines the Dagster sensors and schedules that request
the runs, and `daemons` keeps Dagster's daemons running.

Validation imports the kinds' modules, so they import neither the store nor Dagster at the top.
"""
