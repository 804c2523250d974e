"""The Gaussian processes: their features, their two solvers and their fitted state."""
