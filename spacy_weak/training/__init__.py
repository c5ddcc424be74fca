"""The steps of a fit, from raw texts to a trained model and its report."""
