"""Sources of rows, their splits and their audit."""
