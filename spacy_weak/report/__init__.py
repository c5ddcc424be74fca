"""The report of a fit: its statistics, warnings, HTML page and exports."""
