"""The HTTP server of `weak serve` and of a standalone wheel. It needs the `serve` extra."""
