"""State that is safe to lose: locks, task notifications and rate limits."""
