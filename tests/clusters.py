"""Real Dask clusters of worker processes, on loopback."""

from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context

from glassfit.models import registry

# Workers are forked from one process that has these, since importing is most of their work.
MODELS = [e.module for e in registry.ENTRIES if e.name in ("gpx", "linear", "logistic", "ridge")]
IMPORTS = ["distributed", "dask.dataframe", *(f"glassfit.models.{name}" for name in MODELS)]


@contextmanager
def local_cluster(workers=2):
    """Yield a client that is not the current one until `with client.as_current():`."""
    forking = {"distributed.worker.multiprocessing-method": "forkserver"}
    with dask.config.set(forking):
        get_mp_context().set_forkserver_preload(IMPORTS)
    with (
        dask.config.set(forking),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            # Even without a dashboard Dask serves HTTP, by default on one port of every interface.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
