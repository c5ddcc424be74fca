"""The shared fine-tuning loop, and networks split into frozen and tuned layers."""
