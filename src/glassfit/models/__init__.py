"""One file a model, and the registry through which the layers above reach them."""
