"""MICoL: metadata-induced contrastive learning."""
