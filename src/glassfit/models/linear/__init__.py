"""Least squares with inference, and the base of every linear model."""
