"""Trained models at work: predicting, explaining, scoring, sampling and evaluating."""
