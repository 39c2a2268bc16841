"""Comparing existing code with its documentation."""
