"""Whole jobs, each joining the parts below it."""
