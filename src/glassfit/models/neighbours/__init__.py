"""k-nearest neighbours (k-NN).

- `knn`: the estimators, `KNNRegressor` and `KNNClassifier`. Start here.
- `knn_fit`: the fitted state, its predictions, and the choice of k by leave-one-out
  cross-validation.
- `distances`: the stored training rows, and the coordinates in which distance is measured.
- `neighbour_search`: the search for neighbours, and their weights when distances tie.
- `knn_explanation`: Shapley values, and the list of a row's neighbours.
- `knn_summary`: the blocks of `summary()`.
"""
