"""Measuring methods on benchmarks."""
