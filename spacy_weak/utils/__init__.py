"""Array, limit, progress and formatting utilities."""
