"""A package for each family of models, and the registry through which other layers find them."""
