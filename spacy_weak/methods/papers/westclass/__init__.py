"""WeSTClass: pre-training on pseudo-documents, and then self-training."""
