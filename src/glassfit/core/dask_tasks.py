"""Run independent pieces of work on the user's Dask client if there is one, and here otherwise."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from glassfit.errors import GlassfitError, warn

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")

# Enough tasks in flight to keep every thread busy, and few enough to bound the scheduler's memory.
_TASKS_A_THREAD, _FEWEST_TASKS = 4, 16


def map_tasks(
    work: Callable[[Shared, Job], Result], shared: Shared, jobs: Iterable[Job]
) -> Iterator[Result]:
    """Yield `work(shared, job)` for each job in order. `shared` goes to each worker once."""
    client = _current_client()
    if client is None:
        return (work(shared, job) for job in jobs)
    return _on_cluster(client, work, shared, jobs)


def _current_client() -> Any:
    """Return the client on which Dask itself would compute, unless this already is a task."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client, get_worker

    with suppress(ValueError):
        get_worker()
        return None
    # Clients closed in the order of their opening leave Dask asking for one that is gone.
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
    # Scattered data die with their worker. The result of a task can be made again.
    held = _submit(client, lambda: shared)
    waiting: deque[Any] = deque()
    try:
        for job in jobs:
            waiting.append(_submit(client, partial(_do, work, job), held))
            if len(waiting) >= max(_FEWEST_TASKS, _TASKS_A_THREAD * threads):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except KilledWorker as error:
        raise GlassfitError(
            "One task killed several Dask workers in turn. Check that they have this version of "
            "glassfit, and give them more memory."
        ) from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise GlassfitError(
            "The Dask client was closed, or lost its scheduler, part-way."
        ) from error
    finally:
        if client.status == "running":
            client.cancel([held, *waiting])


def _do(work: Callable[[Shared, Job], Result], job: Job, shared: Shared) -> Result:
    return work(shared, job)


def _submit(client: Any, task: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(task, *arguments, pure=False)
