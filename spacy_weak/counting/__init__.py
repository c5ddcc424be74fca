"""Label counts by group or period, corrected with checked rows, for `weak count`."""
