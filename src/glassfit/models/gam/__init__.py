"""The additive models' fit, state and summary."""
