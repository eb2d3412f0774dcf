"""Rules that identify the owner of a deposit."""
