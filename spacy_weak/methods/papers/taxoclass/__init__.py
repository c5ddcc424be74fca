"""TaxoClass: hierarchical multi-label classification from an NLI model's core classes."""
