"""The in-process Python interface: `Client` for producers and `Operator` for operators."""
