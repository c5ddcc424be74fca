"""Frozen pretrained networks. `protocols.py` defines the interfaces that other packages use."""
