"""Measures how far new rows have moved from a model's training rows."""

from scorewright.monitoring.stability import Drift, Monitor, Stability, drift

__all__ = ["Drift", "Monitor", "Stability", "drift"]
