"""Which pixels make a handwritten digit a 5 to 9 rather than a 0 to 4?

This example fits the published GPX model to scikit-learn's digits, as its authors did. It prints
the test error, and draws the weights of one test image in digit_weights.png.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

import glassfit as gf

pixels, digit = load_digits(return_X_y=True)
X, y = minmax_scale(pixels, axis=1), np.where(digit >= 5, 1.0, -1.0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)

model = gf.GPXRegressor.from_paper().fit(X_train, y_train)
print(f"Test mean squared error: {np.mean((model.predict(X_test) - y_test) ** 2):.5f}")

explanation = model.explain(X_test[:10], uncertainty=False)
explanation.plot_image(row=1, shape=(8, 8)).savefig("digit_weights.png", dpi=120)
