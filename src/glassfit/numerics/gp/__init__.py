"""The Gaussian process behind GPX: its kernels, likelihood, fit and posterior."""
