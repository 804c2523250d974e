import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

from glassfit.numerics.blas_threads import one_blas_thread, share_out


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_holders_that_leave_out_of_turn_keep_the_limit_and_then_lift_it():
    with threadpool_limits(2, "blas"):
        before, first, second = counts(), one_blas_thread(), one_blas_thread()
        if before != {2}:
            pytest.skip("this BLAS cannot be set to two threads")
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == before


def test_the_limit_is_lifted_by_another_thread_than_the_one_that_set_it():
    def in_a_thread_that_ends(work):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()

    # A living thread that has set a limit may keep the others from changing it.
    limits = in_a_thread_that_ends(lambda: threadpool_limits(2, "blas"))
    try:
        if counts() != {2}:
            pytest.skip("this BLAS cannot be set to two threads from another thread")
        holder = one_blas_thread()
        with ThreadPoolExecutor(1) as first:
            first.submit(holder.__enter__).result()
            assert counts() == {1}
            in_a_thread_that_ends(lambda: holder.__exit__(None, None, None))
            assert counts() == {2}
    finally:
        in_a_thread_that_ends(limits.restore_original_limits)


@pytest.mark.parametrize("threads", [1, 2])
def test_shared_work_is_all_done_and_leaves_the_limit_as_it_was(threads):
    done, used = np.zeros(40), set()

    def work(piece):
        done[piece] += 1
        used.add(threading.current_thread() is threading.main_thread())

    with threadpool_limits(threads, user_api="blas"):
        before = counts()
        share_out(work, [slice(i, i + 2) for i in range(0, 40, 2)], 4)
        assert counts() == before
    assert (done == 1).all()
    assert used == {before != {2}}
