"""Rows held for training, in memory or in the cache: their splits, their ids, and the order of their batches."""
