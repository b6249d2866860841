from eigendoubt import limits
from eigendoubt.service.result_store import ResultStore


def test_the_oldest_result_is_evicted_at_the_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RESULT_BYTES", 25_000)
    store = ResultStore()
    for result_id in "abc":
        store.put(result_id, bytes(10_000))
    assert [bool(store.get(result_id)) for result_id in "abc"] == [False, True, True]


def test_an_oversized_result_is_dropped_and_evicts_nothing(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RESULT_BYTES", 25_000)
    store = ResultStore()
    store.put("small", b"x")
    store.pending_ids.add("large")
    store.put("large", bytes(30_000))
    assert (store.get("small"), store.get("large"), store.pending_ids) == (b"x", None, set())


def test_a_result_expires(monkeypatch):
    monkeypatch.setattr(limits, "RESULT_TTL_SECONDS", 0)
    store = ResultStore()
    store.put("a", b"x")
    assert store.get("a") is None
