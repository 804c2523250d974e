"""The PyTorch path against NumPy: on the CPU always, and on a GPU where there is one."""

import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.models.gp.capacity import Capacity
from glassfit.numerics.backend import backend_for
from tests.tables import mixed_table

X, y = mixed_table(160)
X["rare"] = X.index % 20 == 0
NEW = mixed_table(30, seed=1)[0].assign(rare=np.arange(30) < 4)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture(params=["torch-cpu", "cuda"])
def device(request, torch, monkeypatch):
    """A device, with the mistakes forbidden that pass on a CPU and fail on a GPU."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")

    class Strict(torch.overrides.TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            Strict.calls += 1
            given = [a for arg in args for a in (arg if isinstance(arg, tuple | list) else [arg])]
            assert not any(isinstance(a, np.ndarray) for a in given), f"{function} mixes in NumPy"
            assert function.__name__ != "__array__", "NumPy reads a tensor without `get`"
            result = function(*args, **(kwargs or {}))
            assert getattr(result, "dtype", None) != torch.float32
            return result

    monkeypatch.setattr(backend_for(request.param), "TILE", 64)
    # A tensor made without naming its device lands on one that holds no numbers.
    with torch.device("meta"), Strict():
        yield request.param
    assert Strict.calls > 100


def answers(model):
    explanation = model.explain(NEW, covariance=True)
    parts = [explanation.contributions, model.explain(NEW).contributions_std]
    parts.append(explanation.contributions_covariance.reshape(len(NEW), -1))
    return np.hstack([*parts, model._prediction_table(NEW, 0.95, "mean").iloc[:, 1:]])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (gf.GPXRegressor, {"solver": "exact"}),
        (gf.GPXRegressor, {"solver": "local", "kernel": "matern52"}),
        (gf.GPRegressor, {"solver": "exact", "kernel": "rbf"}),
        (gf.GPRegressor, {"solver": "local"}),
        (gf.GPXClassifier, {"solver": "exact"}),
    ],
)
def test_the_same_numbers_as_numpy(device, small_experts, kind, options):
    target = y > y.median() if kind is gf.GPXClassifier else y
    ours, theirs = (kind(device=where, **options).fit(X, target) for where in ("cpu", device))
    assert_allclose(answers(theirs), answers(ours), rtol=1e-6, atol=1e-6)
    assert_allclose(answers(pickle.loads(pickle.dumps(theirs))), answers(ours), 1e-6, 1e-6)
    assert str(theirs.summary()) == str(ours.summary())


def test_a_matrix_that_cannot_be_factored_is_reported(device):
    backend = backend_for(device)
    for corner in [2.0, np.nan] * 10:
        assert not backend.factor(backend.put(np.array([[1.0, 0.0], [corner, 1.0]])))


@pytest.mark.parametrize("size", [16, 17, 150])
def test_the_blocked_inverses_equal_numpys(device, size):
    backend = backend_for(device)
    for seed in range(3):
        factors = np.random.default_rng(seed).normal(size=(size, size))
        matrix = factors @ factors.T + np.eye(size)
        for invert, inverted in (
            (backend.invert_triangle, np.linalg.cholesky(matrix)),
            (backend.invert_factored, matrix),
        ):
            work = backend.put(np.tril(matrix))
            assert backend.factor(work)
            invert(work)
            assert_allclose(backend.get(work), np.linalg.inv(inverted), atol=1e-12)


def test_without_a_gpu(torch):
    if torch.cuda.is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(gf.GlassfitError, match=r"'cuda' cannot be used: .*no (GPU|CUDA)"):
        gf.GPXRegressor(device="cuda").fit(X, y)


@pytest.mark.parametrize(("gigabytes", "most"), [(80, 30_000), (9, 15_811)])
def test_the_exact_limit_follows_the_free_memory_of_a_gpu(torch, monkeypatch, gigabytes, most):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda card: (gigabytes * 1e9, 80e9))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda card: 15e9)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda card: 15e9)
    capacity = Capacity("exact", "cuda", width=10, processes=1)
    assert not capacity.is_local(most)
    with pytest.raises(gf.GlassfitError, match=f"at most {most:,} on 'cuda'"):
        capacity.is_local(most + 1)


def test_without_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(gf.GlassfitError, match=r"not installed: pip install 'glassfit\[gpu\]'"):
        gf.GPXRegressor(device="cuda:7").fit(X, y)
    with pytest.raises(gf.GlassfitError, match="device must be"):
        gf.GPXRegressor(device="gpu").fit(X, y)


@pytest.mark.filterwarnings("ignore:.*contains the training rows")
def test_a_model_from_a_gpu_opens_without_one(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    model = gf.GPXRegressor(solver="exact").fit(X, y)
    expected = answers(model)
    model._result = replace(model._result, state=replace(model._state, device="cuda:7"))
    gf.save(model.set_params(device="cuda:7"), tmp_path / "model")
    assert_allclose(answers(gf.load(tmp_path / "model")), expected, atol=1e-9)
