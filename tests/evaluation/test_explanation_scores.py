"""The three scores against their definitions, written out row by row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glassfit as gf

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4)) * [1, 10, 0.1, 1]
REFERENCE = np.array([0.2, 1.0, 0.0, -0.5])
GIVEN = (X - REFERENCE) * [1, 0.1, 5, 0] + rng.normal(0, 0.3, X.shape)


def predict(rows):
    assert isinstance(rows, np.ndarray)
    return rows @ [1, 0.1, 5, 0] + rows[:, 0] * rows[:, 3]


def test_faithfulness():
    expected = []
    for row, given in zip(X, GIVEN, strict=True):
        removed = np.where(np.eye(4, dtype=bool), REFERENCE, row)
        expected.append(stats.pearsonr(given, predict(row[None]) - predict(removed)).statistic)
    score = gf.faithfulness(predict, X, GIVEN, REFERENCE)
    assert_allclose(score.per_row, expected)
    assert float(score) == pytest.approx(np.mean(expected))
    assert abs(score.baseline) < 0.25 < score.value
    assert not score.by_construction


def test_an_undefined_row_is_skipped_and_removal_is_faithful_by_construction():
    rows = np.vstack([X, REFERENCE])
    score = gf.faithfulness(
        lambda a: a @ [1, 2, 3, 4], rows, (rows - REFERENCE) * [1, 2, 3, 4], REFERENCE
    )
    assert (score.value, score.skipped, score.by_construction) == (pytest.approx(1), 1, True)


def test_a_category_is_removed_whole_and_frames_match_by_name():
    rows = pd.DataFrame({"n": X[:, 0], "m": X[:, 3], "c": pd.Categorical(list("abc") * 20)})

    def model(frame):
        return frame["n"] - frame["m"] + 2 * frame["c"].cat.codes

    given = pd.DataFrame({"c": 2 * rows["c"].cat.codes - 2, "m": -rows["m"], "n": rows["n"]})
    assert gf.faithfulness(model, rows, given, {"n": 0, "m": 0, "c": "b"}).by_construction


def test_sufficiency():
    base, output = 0.3, predict(X)
    curve = []
    for k in range(1, 5):
        kept = [sum(sorted(given, key=abs, reverse=True)[:k]) for given in GIVEN]
        curve.append(np.sqrt(np.mean((output - base - kept) ** 2)) / output.std())
    score = gf.sufficiency_gap(predict, X, GIVEN, base)
    assert_allclose(score.curve["gap"], curve)
    assert score.value == pytest.approx(np.mean(curve))
    assert score.baseline > score.value


@pytest.mark.parametrize("options", [{"neighbours": 3}, {"radius": 0.9}])
def test_instability_skips_copies(options):
    rows, given = np.vstack([X, X[:5]]), np.vstack([GIVEN, GIVEN[:5]])
    points, scaled = stats.zscore(rows), given / predict(rows).std()
    expected = []
    for point, own in zip(points, scaled, strict=True):
        distance = np.linalg.norm(points[:60] - point, axis=1)
        others = [i for i in np.argsort(distance) if 0 < distance[i] <= options.get("radius", 99)]
        ratios = [
            np.linalg.norm(scaled[i] - own) / distance[i]
            for i in others[: options.get("neighbours")]
        ]
        expected.append(max(ratios, default=np.nan))
    score = gf.instability(predict, rows, given, **options)
    assert_allclose(score.per_row, expected)
    assert score.baseline > score.value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((predict, X, GIVEN[:, :3], REFERENCE), "one for each of X's 60 rows and 4 columns"),
        ((predict, X, GIVEN * np.nan, REFERENCE), "finite"),
        ((predict, X, GIVEN, REFERENCE[:2]), "one value for each"),
        ((lambda rows: rows, X, GIVEN, REFERENCE), "one number for each row"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(gf.GlassfitError, match=message):
        gf.faithfulness(*arguments)
