"""Options and error handling that the commands share."""
