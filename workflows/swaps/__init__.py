"""Quotes and the terms of a swap."""
