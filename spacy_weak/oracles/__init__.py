"""Oracles, which label a few selected texts during a fit, and the client for an LLM oracle."""
