"""Data sets, baselines, result files and other code that the benchmarks share."""
