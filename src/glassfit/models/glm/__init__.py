"""What logistic regression and the other generalised linear models share."""
