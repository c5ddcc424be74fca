"""The steps of `weak predict` and `weak serve`, between the input and the scorer."""
