"""The partitions of a Dask collection as `Parts`, computed by the current Dask scheduler.

Every pass recomputes the partitions and caches none. So Dask can redo the work of a worker that
dies, and only the partitions that are being worked on are in memory.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

from dask.base import compute
from dask.delayed import delayed

from glassfit.errors import GlassfitError, counted
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.parts import P, Parts, R
from glassfit.numerics.progress import listening, report_progress

_MERGED_AT_ONCE = 8
# Regrouping takes a task for each pair of an old part and a new one.
_MOST_GROUPS = 16


@dataclass
class _Passes:
    """The reductions that wait for the next pass, each with a list that receives its result."""

    waiting: list[tuple[Any, list[Any]]] = field(default_factory=list)
    done: int = 0

    def run(self, partitions: int) -> None:
        waiting, self.waiting, self.done = self.waiting, [], self.done + 1
        report_progress(f"pass {self.done} over {counted(partitions, 'partition')}")
        # Tasks in this process's threads already use all the cores. They also inherit the progress
        # listener, which should not be told about the progress within one partition.
        with one_blas_thread(), listening(lambda text: None):
            results = compute(*(task for task, _ in waiting))
        for (_, box), result in zip(waiting, results, strict=True):
            box.append(result)


@dataclass(frozen=True)
class DaskParts(Parts[P]):
    """Parts that are delayed values. The `steps` run in the task that summarises each part."""

    tasks: Sequence[Any]
    steps: tuple[Callable[[Any], Any], ...] = ()
    passes: _Passes = field(default_factory=_Passes)

    def map(self, change: Callable[[P], R]) -> Parts[R]:
        return DaskParts(self.tasks, (*self.steps, change), self.passes)

    def defer(self, work: Callable[[P], R], merge: Callable[[R, R], R]) -> Callable[[], R]:
        box: list[R | GlassfitError] = []
        step = delayed(partial(_attempt, (*self.steps, work)), pure=False)
        self.passes.waiting.append((_merged([step(task) for task in self.tasks], merge), box))

        def result() -> R:
            if not box:
                self.passes.run(len(self.tasks))
            if isinstance(box[0], GlassfitError):
                raise box[0]
            return box[0]

        return result

    def regroup(
        self, deal: Callable[[P, int], Sequence[R]], merge: Callable[[R, R], R]
    ) -> Parts[R]:
        count = min(len(self.tasks), _MOST_GROUPS)
        step = delayed(partial(_attempt, (*self.steps, lambda part: deal(part, count))), pure=False)
        chunks = [step(task) for task in self.tasks]
        picks = (
            delayed(partial(_attempt, (operator.itemgetter(k),)), pure=False) for k in range(count)
        )
        groups = [_merged([pick(chunk) for chunk in chunks], merge) for pick in picks]
        return DaskParts(groups, (), self.passes)


def _attempt(steps: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    """Return an error as a value, so that the same one is raised whichever task ends first."""
    if isinstance(value, GlassfitError):
        return value
    try:
        return reduce(lambda result, step: step(result), steps, value)
    except GlassfitError as error:
        return error.with_traceback(None)


def _merged(tasks: list[Any], merge: Callable[[R, R], R]) -> Any:
    """Merge in a tree of fixed shape, so that the rounding is the same on any scheduler."""
    step = delayed(partial(_merge_all, merge), pure=False)
    while len(tasks) > 1:
        starts = range(0, len(tasks), _MERGED_AT_ONCE)
        tasks = [step(*tasks[start : start + _MERGED_AT_ONCE]) for start in starts]
    return tasks[0]


def _merge_all(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    errors = [result for result in results if isinstance(result, GlassfitError)]
    return errors[0] if errors else reduce(merge, results)
