"""Code shared by several of the published methods."""
