"""The sandbox's external services: a TON chain behind Toncenter's API, a DEX and an AML provider.

It shares no message-building or parsing with the product, so a mistake in one shows in the other.
It runs on Python 3.13 (see `tonrail.sandbox.emulator`), and so must all that it imports.
"""
