"""Image to text to image."""
