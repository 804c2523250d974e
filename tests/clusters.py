"""Real Dask clusters of worker processes, on loopback."""

from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def local_cluster(workers=2):
    """Yield a client that is not the current one until `with client.as_current():`."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
