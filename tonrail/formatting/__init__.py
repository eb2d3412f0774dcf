"""Text and CSV output that the CLI and the console share."""
