"""Runs a program in fixed numba kernels. Nothing is compiled for each model."""
