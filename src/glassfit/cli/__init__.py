"""The command line. Commands import the numerical stack only when they run."""
