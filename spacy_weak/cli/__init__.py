"""The `spacy weak` commands: their signatures, help texts and error handling."""
