"""Parsers for model responses and Python source."""
