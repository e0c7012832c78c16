"""The command line: the only code that exits or writes results."""
