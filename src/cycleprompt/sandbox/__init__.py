"""Execution of untrusted Python."""
