"""Scheduling: fairness between records, cancellation, and bounded batches and caches."""

import asyncio
import sqlite3

import numpy as np
from support import fakes
from support.blocking import BlockingEntailer
from support.programs import wait_until

from eigendoubt.models import encoders
from eigendoubt.utils.cache import get_cache_path

SMALL_RECORD = {"question": "Q?", "samples": ["a", "b", "c"]}


def build_record(name, samples=25, length=4000):
    return {
        "question": "Q?",
        "samples": [f"{name} {n} ".ljust(length, "x") for n in range(samples)],
    }


def submit_record(doubt, record, methods="deg"):
    """Submit `record`, and return its future once it waits for a model."""
    engine = doubt.engine
    future = engine.loop.submit(engine.assess(record, engine.make_plan(methods)))
    run_pending_tasks(doubt)
    return future


def run_pending_tasks(doubt):
    for _ in range(50):
        doubt.engine.loop.run_blocking(asyncio.sleep(0))


def test_small_record_overtakes_a_large_one_whose_batches_are_bounded(make_doubt):
    doubt = make_doubt(nli=(nli := BlockingEntailer()))
    futures = [
        submit_record(doubt, build_record("huge")),
        submit_record(doubt, SMALL_RECORD, "dse"),
    ]
    nli.unblock.set()
    assert not any(future.result().error for future in futures)
    assert max(map(encoders.count_characters, nli.batches)) <= encoders.MAX_BATCH_CHARACTERS
    small_batch_indices = [
        index for index, batch in enumerate(nli.batches) if len(batch[-1][0]) == 1
    ]
    assert small_batch_indices == [1, 2]


def test_small_records_do_not_starve_an_older_large_one(make_doubt):
    doubt = make_doubt(nli=(nli := BlockingEntailer()))
    futures = [submit_record(doubt, build_record("huge", 4))]
    futures += [submit_record(doubt, build_record(n, 12, 8)) for n in range(30)]
    nli.unblock.set()
    assert not any(future.result().error for future in futures)
    large_batch_indices = [index for index, batch in enumerate(nli.batches) if len(batch[0][0]) > 8]
    assert large_batch_indices[-1] < len(nli.batches) / 2


def test_equal_records_finish_in_order_in_full_batches(make_doubt):
    doubt = make_doubt(nli=(nli := BlockingEntailer()))
    futures = [submit_record(doubt, build_record(n, 10, 60)) for n in range(30)]
    nli.unblock.set()
    assert not any(future.result().error for future in futures)
    record_indices = [int(premise.split()[0]) for premise, _ in nli.seen]
    assert record_indices == sorted(record_indices)
    assert {len(batch) for batch in nli.batches[2:-1]} == {256}


def test_cancelled_jobs_are_dropped(make_doubt):
    doubt = make_doubt(nli=(nli := BlockingEntailer()))
    submit_record(doubt, build_record("huge")).cancel()
    run_pending_tasks(doubt)
    nli.unblock.set()
    doubt.ask(**SMALL_RECORD, methods="deg")
    assert len(nli.seen) == 1 + 6


def test_locked_cache_does_not_block_other_records(make_remote_doubt, endpoint):
    doubt = make_remote_doubt(cache=True)
    other = sqlite3.connect(get_cache_path())
    other.execute("BEGIN IMMEDIATE")
    storing = submit_record(doubt, {"question": "Q?"}, "snne")
    wait_until(lambda: len(endpoint.requests) == 2 and doubt.engine.models.cache._lock.locked())
    assert doubt.ask(**SMALL_RECORD, methods="snne").scores
    assert not storing.done()
    other.close()
    assert not storing.result().error


def test_encoder_memory_cache_is_bounded_in_bytes(make_doubt):
    class WideEmbedder(fakes.Embedder):
        def embed(self, texts):
            return np.tile(super().embed(texts), 4096)  # 1 MiB each.

    doubt = make_doubt(embedder=(embedder := WideEmbedder()))
    for number in (*range(10), 9, 0):
        doubt.ask("Q?", samples=[f"a{number}", f"b{number}"], methods="seu")
    assert (embedder.seen.count("a9"), embedder.seen.count("a0")) == (1, 2)
