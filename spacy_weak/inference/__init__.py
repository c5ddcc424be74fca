"""Prediction from fitted weights, without torch, scipy or scikit-learn."""
