"""Features and statistics of a training corpus: embeddings, n-grams, metadata and boilerplate."""
