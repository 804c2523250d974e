"""Limit BLAS to one thread, in a way that is safe to use from several Python threads at once.

BLAS threads synchronise at every column of a factorisation. On a narrow matrix that costs more than
it saves, and on a busy machine it makes even a wide QR factorisation about 30 times slower.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0
_PIECES_WORTH_A_THREAD = 8


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first caller sets it and the last to leave lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.callback(_controller().limit(limits=1, user_api="blas").restore_original_limits)
            _hand_back_control()
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
                _hand_back_control()


def share_out(work: Callable[[slice], None], pieces: Sequence[slice], most: int) -> None:
    """Do the pieces of some work in Python threads, with BLAS in one thread.

    There are no more threads than `most`, or than BLAS may use. This suits element-wise work
    between small products. It must use NumPy's `@`, because SciPy's BLAS keeps Python's lock.
    """
    libraries = _controller().select(user_api="blas").lib_controllers
    allowed = min((library.num_threads for library in libraries), default=1)
    count = min(allowed, most, len(pieces) // _PIECES_WORTH_A_THREAD)

    def do(some: Sequence[slice]) -> None:
        for piece in some:
            work(piece)

    with one_blas_thread() if allowed > 1 else nullcontext():
        if count < 2:
            do(pieces)
            return
        with ThreadPoolExecutor(count) as pool:
            # The context holds NumPy's handling of floating-point errors.
            for job in [
                pool.submit(copy_context().run, do, pieces[i::count]) for i in range(count)
            ]:
                job.result()


def _hand_back_control() -> None:
    """Let another Python thread change the limit next.

    threadpoolctl 3.8 ignores other threads until the one that set a limit has left a `with` block.
    This block changes no limit.
    """
    with _controller().limit(limits=None):
        pass


@cache
def _controller() -> ThreadpoolController:
    # A controller knows only the libraries loaded before it, and SciPy has a BLAS of its own.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
