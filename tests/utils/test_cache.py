"""The cache of samples and model outputs."""

import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
from support import fakes
from support.in_process import invoke_command

from eigendoubt import limits
from eigendoubt.errors import DoubtError, SetupError
from eigendoubt.models.local.hub import HubModel
from eigendoubt.utils.cache import Cache, get_cache_path


def test_a_rerun_or_a_second_method_repeats_no_request(make_remote_doubt, endpoint):
    first = make_remote_doubt(cache=True).ask("Q?", methods="deg")
    nli = fakes.Entailer()
    second = make_remote_doubt(cache=True, nli=nli).ask("Q?", methods="kle")
    assert (second.samples, len(endpoint.requests), nli.seen) == (first.samples, 2, [])
    extended = make_remote_doubt(cache=True, samples=12).ask("Q?", methods="snne").samples
    assert (extended[:10], len(set(extended)), endpoint.requests[-1]["n"]) == (first.samples, 12, 2)


def test_cached_samples_cost_no_tokens(make_remote_doubt):
    first, second = (
        make_remote_doubt(cache=True).ask("Q?", methods="snne").run["tokens"] for _ in range(2)
    )
    assert (first, second) == ({"prompt": 20, "completion": 33}, {"prompt": 0, "completion": 0})


def advance_clock(monkeypatch, seconds):
    get_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_time() + seconds)


def test_endpoint_samples_are_counted_and_expire(make_remote_doubt, monkeypatch):
    def ask_question():
        return make_remote_doubt(cache=True).ask("Q?", answer="a", methods="snne")

    first = ask_question()
    advance_clock(monkeypatch, limits.SAMPLE_TTL_SECONDS - 600)
    cached = ask_question()
    advance_clock(monkeypatch, 1200)
    renewed = ask_question()
    assert [result.run.get("cached") for result in (first, cached, renewed)] == [None, 10, None]
    assert cached.samples == first.samples
    assert set(renewed.samples).isdisjoint(first.samples)
    assert ask_question().samples == renewed.samples


def test_local_samples_do_not_expire(make_doubt, monkeypatch):
    class LocalModel(HubModel):
        identity = "local@commit"

        def sample(self, requests):
            return [["a"] * request.count for request in requests]

    doubt = make_doubt(cache=True, model=LocalModel("local"))
    doubt.ask("Q?", answer="a", methods="snne")
    advance_clock(monkeypatch, 2 * limits.SAMPLE_TTL_SECONDS)
    assert doubt.ask("Q?", answer="a", methods="snne").run["cached"] == 10


def test_an_empty_sample_is_cached(make_remote_doubt, endpoint):
    endpoint.reply = lambda _, number: f"sample {number}" * bool(number % 3)
    first = make_remote_doubt(cache=True).ask("Q?", answer="a", methods="snne")
    second = make_remote_doubt(cache=True).ask("Q?", answer="a", methods="snne")
    assert "" in first.samples
    assert (second.samples, len(endpoint.requests)) == (first.samples, 1)


def test_a_failed_request_is_made_again(make_remote_doubt, endpoint):
    endpoint.modes.add("ignores-n")
    endpoint.script = [None, (400, {"error": {"message": "no"}}, {})]
    doubt = make_remote_doubt(cache=True, concurrency=1)
    doubt.engine.models.get_sampler("model").model._body_builder.rejected_fields |= {
        "logprobs",
        "seed",
        "user",
    }
    dropped = [doubt.ask("Q?", answer="a", methods="snne").run["dropped"] for _ in range(2)]
    assert (dropped, len(endpoint.requests)) == ([1, 0], 11)


@pytest.mark.parametrize("usable_count", [0, 1])
def test_a_record_that_failed_for_its_empty_samples_recovers(make_doubt, usable_count):
    model = fakes.Sampler(lambda _, index: "a" * (index < usable_count))
    with pytest.raises(DoubtError, match="2 are needed"):
        make_doubt(cache=True, model=model).ask("Q?", answer="a", methods="snne")
    model.reply = lambda *_: "b"
    assert (
        make_doubt(cache=True, model=model).ask("Q?", answer="a", methods="snne").run["samples"]
        == 10
    )


@pytest.mark.parametrize(
    "change",
    [
        {"model": "other"},
        {"seed": 1},
        {"temperature": 0.5},
        {"system": "Hi"},
        {"extra_body": {"a": 1}},
    ],
)
def test_other_settings_get_other_samples(make_remote_doubt, change):
    first, other = (
        make_remote_doubt(cache=True, **c).ask("Q?", methods="snne").samples for c in ({}, change)
    )
    assert set(first).isdisjoint(other)


def test_pairs_that_join_to_the_same_text_have_their_own_keys(make_doubt):
    nli = fakes.Entailer()
    for samples in (["a b", "c"], ["a", "b c"]):
        make_doubt(cache=True, nli=nli).ask("Q?", samples=samples, methods="deg")
    assert len(set(nli.seen)) == 4


def test_corruption_is_a_cache_miss(make_doubt, tmp_path):
    def compute_scores():
        with make_doubt(cache=True) as doubt:
            return doubt.ask("Q?", samples=["a", "A", "b"], methods="deg").scores

    expected = compute_scores()
    db = sqlite3.connect(get_cache_path())
    with db:
        db.execute("UPDATE entries SET value = zeroblob(12)")
    db.close()
    assert compute_scores() == expected
    get_cache_path().write_bytes(b"not a database" * 999)
    assert compute_scores() == expected
    assert "Cleared" in invoke_command("cache", "--clear").stdout
    assert compute_scores() == expected
    assert "6  entailment" in invoke_command("cache").stdout


def test_the_cache_is_private_bounded_and_versioned(tmp_path):
    cache = Cache(tmp_path / "c.sqlite", max_bytes=200_000)
    for number in range(500):
        cache.put("x", {b"%d" % number: bytes(4000)})
    assert cache.get([b"0", b"499"]) == [None, bytes(4000)]
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("c.sqlite*")} == {0o600}
    cache._db.execute("PRAGMA user_version = 3")
    cache.close()
    assert cache.path.stat().st_size < 300_000
    with pytest.raises(SetupError, match="newer"):
        Cache(cache.path)


def fill_cache(path, owner):
    cache = Cache(path)
    for number in range(200):
        cache.put("x", {b"%d-%d" % (owner, number): b"value"})


@pytest.mark.integration
def test_several_processes_share_the_cache(tmp_path):
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        list(pool.map(fill_cache, [tmp_path / "c.sqlite"] * 3, range(3)))
    assert Cache(tmp_path / "c.sqlite").count_entries() == {"x": 600}
