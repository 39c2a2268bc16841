"""Readers of Python projects and notebooks. Nothing here imports or runs them."""
