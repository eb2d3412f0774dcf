"""Read-only queries for the console, the metrics and payout batches."""
