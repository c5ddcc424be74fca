"""The scikit-learn estimator, and the conversion of its `X` and `y`."""
