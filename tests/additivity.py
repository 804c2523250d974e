"""Check an explanation against the model's predictions, and not against its own `output`.

Some models compute `output` as the base plus the contributions, so that comparison cannot fail.
"""

import numpy as np
from numpy.testing import assert_allclose
from scipy import special
from sklearn.base import is_classifier

INVERSE_LINKS = {
    "target": np.asarray,
    "probability": np.asarray,
    "log": np.exp,
    "log-odds": special.expit,
    "score": lambda scores: special.softmax(scores, axis=1),
}


def assert_adds_up(model, rows, tolerance, **options):
    """Assert that base + contributions, through the link, is the prediction for every class.

    `tolerance` is absolute, and `options` are passed to `explain`.
    """
    if is_classifier(model):
        classes, expected = model.classes_, model.predict_proba(rows)
    else:
        classes, expected = [None], model.predict(rows)[:, None]
    explanations = [model.explain(rows, target_class=label, **options) for label in classes]
    totals = np.column_stack(
        [e.base + e.contributions.to_numpy().sum(axis=1) for e in explanations]
    )
    assert np.isfinite(totals).all()
    assert_allclose(INVERSE_LINKS[explanations[0].scale](totals), expected, rtol=0, atol=tolerance)
