"""Measurements beside deface. docs/benchmarks.md says how to run them, and holds the results."""
