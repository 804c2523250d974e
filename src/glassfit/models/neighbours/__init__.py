"""What the nearest-neighbour models share."""
