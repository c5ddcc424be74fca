"""FewGen: training data from a generator that is prefix-tuned on a few examples."""
