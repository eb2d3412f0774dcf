"""Claiming runs, executing their handlers and storing checkpoints."""
