"""Pictures and the report. They need the `plot` extra."""
