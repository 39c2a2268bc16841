"""Scoring of outputs. Only scorers receive questions, references and hidden tests."""
