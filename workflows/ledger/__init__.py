"""Fee rules and the ledger entries of each movement."""
