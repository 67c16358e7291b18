"""Runs exported files in real engines and compares their bits with the model's."""
