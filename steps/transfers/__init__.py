"""Signing, broadcasting and confirmation, shared by withdrawals and swaps."""
