"""The code that only a standalone wheel runs: its loader, component and scorers."""
