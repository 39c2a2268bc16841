"""Running many items: executors, call recording, budgets, rate limits and batches."""
