"""The default method. `method.py` is its entry point, and `single_label.py` runs its stages."""
