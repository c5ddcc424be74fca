"""Benchmarks of prediction quality."""
