"""Screenings, holds, freezes and the audit trail."""
