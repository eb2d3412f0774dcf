"""HTTP handling that the API and the console share."""
