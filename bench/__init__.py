"""Benchmarks. Run them from the top of the clone, as `python -m bench.table`."""
