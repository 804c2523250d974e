"""Run independent jobs on the user's Dask client if there is one, and otherwise in this process."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, TypeVar

from glassfit.errors import GlassfitError, warn

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")

# Enough tasks in flight to keep every thread busy, and few enough to bound the scheduler's memory.
_TASKS_PER_THREAD, _MIN_TASKS = 4, 16


def map_tasks(
    work: Callable[[Shared, Job], Result], shared: Shared, jobs: Iterable[Job]
) -> Iterator[Result]:
    """Yield `work(shared, job)` for each job in order. `shared` goes to each worker once."""
    client = _current_client()
    if client is None:
        return (work(shared, job) for job in jobs)
    return _on_cluster(client, work, shared, jobs)


def has_cluster() -> bool:
    """Return whether `map_tasks` would send its jobs to a Dask cluster."""
    return _current_client() is not None


def _current_client() -> Any:
    """Return the client that Dask itself would use, or None if this code is already in a task."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client, get_worker

    with suppress(ValueError):
        get_worker()
        return None
    # Dask may still ask for a client when there is none: one failed to connect, or several were
    # closed in the order in which they were opened.
    with suppress(RuntimeError):
        client = getattr(get_scheduler(), "__self__", None)
        return client if isinstance(client, Client) else None
    return None


def _on_cluster(
    client: Any, work: Callable[[Shared, Job], Result], shared: Shared, jobs: Iterable[Job]
) -> Iterator[Result]:
    from distributed import KilledWorker

    threads = sum(client.nthreads().values())
    if not threads:
        warn("The Dask cluster has no workers yet; waiting for one.")
    # Scattered data are lost if their worker dies, but Dask can recompute the result of a task.
    held = _submit(client, lambda: shared)
    waiting: deque[Any] = deque()
    try:
        for job in jobs:
            waiting.append(_submit(client, lambda data, job=job: work(data, job), held))
            if len(waiting) >= max(_MIN_TASKS, _TASKS_PER_THREAD * threads):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except KilledWorker as error:
        raise GlassfitError(
            "Several Dask workers died while running the same task. Check that they have this "
            "version of glassfit, and give them more memory."
        ) from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise GlassfitError(
            "The Dask client was closed, or lost its scheduler, before the work was finished."
        ) from error
    finally:
        if client.status == "running":
            client.cancel([held, *waiting])


def _submit(client: Any, task: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(task, *arguments, pure=False)
