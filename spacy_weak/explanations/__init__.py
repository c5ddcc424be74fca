"""Explanations of one prediction, by occlusion."""
