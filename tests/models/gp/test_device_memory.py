"""A GPU that runs out of memory, simulated on PyTorch's CPU backend, and `load(device=)`."""

import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.cli.main import main
from glassfit.numerics.backend import backend_for
from glassfit.numerics.device_memory import reporting_device_memory
from tests.tables import mixed_table

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytestmark = pytest.mark.filterwarnings("ignore:.*contains the training rows")

X, y = mixed_table(40)
SAID = r"GPU ran out of memory when it needed 2.00 GiB more.*device='cpu'"


def fill_the_device(monkeypatch):
    def fail(*_):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0")

    for method in ("put", "zeros"):
        monkeypatch.setattr(type(backend_for("torch-cpu")), method, fail)


@pytest.mark.parametrize("kind", [gf.GPXRegressor, gf.GPXClassifier])
def test_fitting_predicting_and_loading(kind, monkeypatch, tmp_path):
    target, path = y > y.median() if kind is gf.GPXClassifier else y, tmp_path / "m"
    model = kind(device="torch-cpu").fit(X, target)
    expected = model.explain(X[:3]).contributions
    gf.save(model, path)
    fill_the_device(monkeypatch)
    for work in (
        lambda: kind(device="torch-cpu").fit(X, target),
        lambda: model.predict(X),
        lambda: model.explain(X),
        lambda: gf.evaluate(model, X, target),
        lambda: gf.interactions(model, X),
        lambda: gf.load(path),
    ):
        with pytest.raises(gf.GlassfitError, match=SAID) as caught:
            work()
        assert caught.value.option == "device"
        assert "Upgrade" not in str(caught.value)

    loaded = gf.load(path, device="cpu")
    assert loaded.get_params()["device"] == "cpu"
    assert_allclose(loaded.explain(X[:3]).contributions, expected, atol=1e-6)
    assert "--device cpu" in CliRunner().invoke(main, ["summary", str(path)]).stderr
    assert CliRunner().invoke(main, ["summary", str(path), "--device", "cpu"]).exit_code == 0


def test_the_device_is_checked_and_a_model_without_one_ignores_it(tmp_path):
    gf.save(model := gf.LinearRegression().fit(X, y), tmp_path / "m")
    assert_allclose(gf.load(tmp_path / "m", device="cpu").predict(X), model.predict(X))
    with pytest.raises(gf.GlassfitError, match="device must be"):
        gf.load(tmp_path / "m", device="gpu")


def test_a_warning_from_a_fit_still_points_to_the_callers_line():
    with pytest.warns(gf.GlassfitWarning, match="left out") as caught:
        gf.GPRegressor().fit(X.assign(id=[f"r{n}" for n in range(len(X))]), y)
    assert caught[0].filename == __file__


def test_other_errors_of_pytorch_are_not_blamed_on_the_gpu():
    with pytest.raises(MemoryError), reporting_device_memory():
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="size"), reporting_device_memory():
        torch.ones(2) @ torch.ones(3)
