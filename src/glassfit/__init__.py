"""Models that explain themselves."""
