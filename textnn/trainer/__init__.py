"""Fitting one model: the training loop and what it is made of, and the solvers that need no loop."""
