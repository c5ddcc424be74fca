"""Methods turn a corpus and a label set into pseudo-labels."""
