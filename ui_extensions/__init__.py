"""The extension of Dagster's webserver: REST routes, sign-in and pages."""
