"""Highload Wallet v3: its code, address and signed messages."""
