"""Cycles that the user defines."""
