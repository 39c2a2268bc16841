"""The claims of a caption: finding, checking and editing them."""
