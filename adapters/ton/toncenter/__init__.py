"""The Toncenter v3 client and its response parsers."""
