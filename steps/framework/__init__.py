"""The interfaces on which step handlers are built."""
