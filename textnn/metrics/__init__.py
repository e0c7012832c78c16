"""The figures of labels and of numbers, and thresholds. Every mean and share follows the rows' weights."""
