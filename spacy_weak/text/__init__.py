"""Text processing for inference: cleaning, tokenization and n-gram hashing."""
