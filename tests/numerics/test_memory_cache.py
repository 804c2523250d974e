"""The cache keeps to its size, and forgets what belongs to an owner that is gone."""

import numpy as np

from glassfit.numerics.memory_cache import MemoryCache


class Owner:
    pass


def built_by(cache, owner, names):
    """Make one request for items of 80 bytes, and return the names that had to be built."""
    request, built = object(), []
    for name in names:
        item = cache.get(owner, name, request, lambda n=name: built.append(n) or np.full(10, n))
        assert item[0] == name
        assert cache.nbytes <= cache.most_bytes
    return built


def test_the_least_recently_used_item_is_dropped():
    cache, owner = MemoryCache(160), Owner()
    assert [built_by(cache, owner, [k]) for k in (1, 2, 1, 3, 1, 2)] == [[1], [2], [], [3], [], [2]]


def test_a_request_that_does_not_fit_finds_its_first_items_again():
    cache, owner = MemoryCache(240), Owner()
    assert built_by(cache, owner, range(5)) == [0, 1, 2, 3, 4]
    assert built_by(cache, owner, range(5)) == [3, 4]


def test_owners_do_not_share_items_and_take_them_along():
    cache, first, second = MemoryCache(1_000), Owner(), Owner()
    assert built_by(cache, first, [1, 2]) == built_by(cache, second, [1, 2]) == [1, 2]
    del first
    assert cache.nbytes == 160
