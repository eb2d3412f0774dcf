"""Wallet v5r1, the contract of a deposit address."""
