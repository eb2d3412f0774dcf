"""Resolves outgoing transfers that this database did not sign. Each open one stops signing.

After a restore it is a payment missing from the backup, and is bound to its operation. After a
theft or a seizure it is written off.
"""
