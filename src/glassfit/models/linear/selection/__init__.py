"""What the linear models that select or shrink share."""
