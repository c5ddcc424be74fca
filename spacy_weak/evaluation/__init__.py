"""Metrics, confidence thresholds, prevalence estimates and model comparisons."""
