"""The cycles. Each knows the model protocols only."""
