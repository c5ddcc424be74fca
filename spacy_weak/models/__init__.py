"""The registered thinc architectures, which predict and are saved with a pipeline."""
