"""The backward maps of the caption pipeline."""
