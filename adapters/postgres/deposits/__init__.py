"""Deposit addresses, their chain accounts, and the scan that watches them."""
