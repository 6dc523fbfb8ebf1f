from oktivo.core.bounded_cache import BoundedCache


def test_the_least_recently_used_entry_makes_room():
    cache = BoundedCache(2)
    assert [cache.put("a", 1), cache.put("b", 2), cache.get("a")] == [None, None, 1]
    assert cache.put("c", 3) == ("b", 2)
    assert cache.put("a", 4) is None
    assert cache.put("d", 5) == ("c", 3)
    cache.discard("d")
    assert [cache.get(key) for key in "abcd"] == [4, None, None, None]
