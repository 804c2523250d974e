"""Experts and bulk explanation on a real cluster of worker processes."""

import io
import os
import signal
from contextlib import closing

import dask
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import Client, WorkerPlugin
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.cli.main import main
from glassfit.core.dask_tasks import map_tasks
from tests.clusters import local_cluster
from tests.tables import smooth_table

X, y = smooth_table(700)
NEW = smooth_table(1100, seed=1)[0]


@pytest.fixture(scope="module")
def client():
    with local_cluster() as client:
        yield client


@pytest.fixture(autouse=True)
def no_scheduler_is_left_set():
    """Dask's scheduler setting is global, so one that is left behind breaks later tests."""
    before = dask.config.get("scheduler", None)
    yield
    assert dask.config.get("scheduler", None) == before


def tasks_done(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def answers(model):
    explanation = model.explain(NEW)
    parts = [explanation.contributions, explanation.contributions_std, model.predict_interval(NEW)]
    return np.hstack(parts)


def killer(marker, after):
    """A plugin that kills the first worker to start so many tasks, once."""

    class Killer(WorkerPlugin):
        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.started == after and not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


# One test, so that one process of a parallel run pays for starting the workers.
def test_a_cluster_gives_the_same_answers_though_workers_are_killed(
    client, small_experts, tmp_path
):
    local, exact = (
        gf.GPXRegressor().fit(X, y),
        gf.GPXRegressor(solver="exact").fit(X[:150], y[:150]),
    )
    expected_local, expected_exact = answers(local), answers(exact)

    with client.as_current():
        client.register_plugin(killer(tmp_path / "in fit", 12), name="killer")
        on_cluster = gf.GPXRegressor().fit(X, y)
        client.register_plugin(killer(tmp_path / "in explain", 2), name="killer")
        assert_allclose(answers(on_cluster), expected_local, atol=1e-7)
        client.unregister_worker_plugin("killer")
        for marker in ("in fit", "in explain"):
            assert int((tmp_path / marker).read_text()) not in client.run(os.getpid).values()

        before = tasks_done(client)
        assert_allclose(answers(exact), expected_exact, atol=1e-9)
        assert tasks_done(client) >= before + 10

        def where(shared, job):
            return shared + job, os.getpid()

        sums, processes = zip(*map_tasks(where, 100, range(40)), strict=True)
        assert sums == tuple(range(100, 140))
        assert os.getpid() not in processes
        with dask.config.set(scheduler="sync"):
            assert list(map_tasks(where, 0, [1])) == [(1, os.getpid())]
        # Inside a task, as in a parallel grid search, work stays on its worker.
        assert client.submit(lambda: next(map_tasks(where, 0, [1]))[1] == os.getpid()).result()

    with pytest.warns(gf.GlassfitWarning, match="training rows"):
        gf.save(on_cluster, tmp_path / "model")
    NEW.to_csv(tmp_path / "new.csv", index=False)
    before, files = tasks_done(client), [str(tmp_path / name) for name in ("model", "new.csv")]
    result = CliRunner().invoke(main, ["predict", *files, "--scheduler", client.scheduler.address])
    assert tasks_done(client) > before
    written = pd.read_csv(io.StringIO(result.stdout))
    assert_allclose(written.iloc[:, :3], expected_local[:, -3:], atol=1e-7)


def test_clients_that_are_closed_early_or_out_of_turn(client):
    def add(shared, job):
        return shared + job

    with dask.config.set(scheduler="dask.distributed"):
        assert list(map_tasks(add, 1, [1])) == [2]
    # Closed inside its own `with` block, a Client would not restore Dask's scheduler setting.
    with closing(Client(client.scheduler.address)) as second:
        results = map_tasks(add, 1, range(100))
        assert next(results) == 1
        second.close()
        with pytest.raises(gf.GlassfitError, match="client was closed"):
            list(results)


def test_an_address_that_is_not_one_is_a_plain_error():
    with dask.config.set(scheduler="sync"):
        result = CliRunner().invoke(main, ["predict", "m", "d", "--scheduler", "nonsense://"])
        assert dask.config.get("scheduler") == "sync"
    assert result.exit_code == 1
    assert "Cannot reach a Dask scheduler at nonsense://" in result.stderr
    assert list(map_tasks(max, 1, [2])) == [2]  # The failed client gets no work.
