"""Wallet state, signed messages, transfer attempts and chain history."""
