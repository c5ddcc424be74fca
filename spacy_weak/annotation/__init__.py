"""The annotation page of the teach command, and the selection of texts to label."""
