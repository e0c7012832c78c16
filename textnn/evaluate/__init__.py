"""A run's figures on some rows, and the answers on held-out rows that it keeps."""
