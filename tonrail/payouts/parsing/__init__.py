"""Parses a CSV file or a workbook into requests. Start at `reading.read_payout`."""
