import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassfit as gf
from tests.tables import mixed_table, rmse

X, y = mixed_table()
NEW, NEW_Y = mixed_table(80, seed=1)


@pytest.fixture(scope="module")
def model():
    return gf.GPXRegressor().fit(X, y)


def test_scores_are_those_of_the_plain_functions(model):
    evaluation, explanation = gf.evaluate(model, NEW, NEW_Y), model.explain(NEW)
    case, interval = (model.predict, NEW, explanation.contributions), model.predict_interval(NEW)
    expected = {
        "faithfulness": gf.faithfulness(*case, explanation.reference),
        "sufficiency_gap": gf.sufficiency_gap(*case, explanation.base),
        "instability": gf.instability(*case),
    }
    for name, score in expected.items():
        assert evaluation.scores[name] == pytest.approx(score.value)
        assert_allclose(evaluation.rows[name], score.per_row)
    assert evaluation.scores["rmse"] == pytest.approx(rmse(NEW_Y, model.predict(NEW)))
    assert evaluation.baselines["rmse"] == pytest.approx(rmse(NEW_Y, y.mean()))
    assert (
        evaluation.scores["coverage"] == NEW_Y.between(interval["lower"], interval["upper"]).mean()
    )
    assert "by construction" not in str(evaluation)
    assert "Faithfulness" in evaluation.plot()._repr_svg_()


def test_the_sample_is_stated_and_does_not_depend_on_order(model):
    first, second = (gf.evaluate(model, NEW[::s], NEW_Y[::s], max_rows=30) for s in (1, -1))
    assert first.scores == pytest.approx(second.scores)
    assert first.rows["instability"].count() == first.rows_explained == 30
    assert "a random 30 rows" in str(first)


def test_a_linear_model_is_faithful_by_construction_and_its_weights_never_move():
    evaluation = gf.evaluate(gf.LinearRegression().fit(X, y), NEW, NEW_Y)
    assert evaluation.scores["faithfulness"] == pytest.approx(1)
    assert evaluation.scores["weight_instability"] == 0
    assert "by construction" in str(evaluation)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore::FutureWarning")
def test_shap_plots_work(model):
    import matplotlib

    matplotlib.use("agg")
    import shap
    from matplotlib import pyplot

    explanation = model.explain(NEW)
    converted = explanation.to_shap()
    assert_allclose(converted.base_values + converted.values.sum(axis=1), model.predict(NEW))
    assert_array_equal(converted[:, "size"].data, NEW["size"])
    for draw, shown in [
        (shap.plots.waterfall, converted[0]),
        (shap.plots.beeswarm, converted),
        (shap.plots.bar, converted),
    ]:
        draw(shown, show=False)
        labels = " ".join(
            t.get_text() for axes in pyplot.gcf().axes for t in axes.get_yticklabels()
        )
        pyplot.close("all")
        assert all(name in labels for name in X)
    case = model.predict, NEW, converted, explanation.reference
    assert gf.faithfulness(*case).value == pytest.approx(
        gf.evaluate(model, NEW, NEW_Y).scores["faithfulness"]
    )
    assert np.isfinite(converted.values).all()
