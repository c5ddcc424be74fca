"""Hyperparameter search and ablation for the `auto` method."""
