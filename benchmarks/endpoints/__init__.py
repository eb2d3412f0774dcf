"""The `width` suites: API, console, CLI and money operations, on small and large databases."""
