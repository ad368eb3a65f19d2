"""Benchmarks of Holdfast against its targets and its peers. Run them with bench/run."""
