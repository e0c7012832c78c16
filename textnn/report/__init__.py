"""The HTML report, made from a run's JSON and config alone."""
