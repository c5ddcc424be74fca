"""Learning algorithms on arrays, shared by the methods and the models."""
