"""Benchmarks of spacy-weak. Run `python -m benchmarks --help`, and see docs/benchmark.md."""
