"""`./run bench`: benchmarks of tonrail and comparable engines (its peers)."""
