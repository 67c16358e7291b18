"""Side-by-side timings and accuracy tables. Run `python -m benchmarks --help`."""
