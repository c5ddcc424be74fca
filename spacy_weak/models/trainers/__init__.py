"""Training procedures for the models' linear heads and tables."""
