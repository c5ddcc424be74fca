"""Discovery of labels in a corpus that has none, or of those that a label set lacks."""
