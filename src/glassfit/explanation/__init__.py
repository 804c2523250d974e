"""Ways to explain that work for any fitted model."""
