"""Screening policy and holds."""
