"""A fitted pipeline as a wheel that needs neither torch nor spacy-weak."""
