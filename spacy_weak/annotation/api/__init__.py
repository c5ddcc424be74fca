"""The JSON API between the annotation page and its session."""
