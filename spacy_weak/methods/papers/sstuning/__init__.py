"""SSTuning: self-supervised tuning by first-sentence prediction."""
