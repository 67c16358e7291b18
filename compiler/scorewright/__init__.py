"""Fit interpretable classifiers and compile them to files that score like the model."""
