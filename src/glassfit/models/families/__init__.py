"""What the models of one family share, and the parts too long for a model's own file."""
