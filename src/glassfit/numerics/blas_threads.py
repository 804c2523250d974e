"""Limit BLAS to one thread, in a way that is safe to use from several Python threads at once.

BLAS threads synchronise at every column of a factorisation. On a narrow matrix that costs more than
it saves, and on a busy machine it makes even a wide QR factorisation about 30 times slower.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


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
