"""A workflow at rest: its format, its validation and its compiler."""
