"""LOTClass: category vocabularies, masked category prediction and self-training."""
