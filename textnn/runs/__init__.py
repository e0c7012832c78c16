"""The run folder: its format, and who may write to it."""
