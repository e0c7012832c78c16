"""Rows held for training: their splits, their labels as ids, and the order of their batches."""
