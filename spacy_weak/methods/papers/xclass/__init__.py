"""X-Class: clustering of class-oriented document representations."""
