"""Text to code to text."""
