"""Scoring on Ray."""

import asyncio
import ntpath
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support.fakes import labelled_records
from support.in_process import invoke_command
from support.programs import COMMAND, read_lines, wait_until, write_lines

from eigendoubt import Settings, read
from eigendoubt.jobs import cluster
from eigendoubt.jobs.cluster import Worker, plan_pool

QUESTIONS = [f"question {number}?" for number in range(300)]


def test_ray_finds_its_bootstrap_config_through_userprofile(monkeypatch):
    calls = []

    def record_init(_, runtime_env, **options):
        has_config = Path(ntpath.expanduser("~"), "ray_bootstrap_config.yaml").exists()
        calls.append((has_config, runtime_env["env_vars"].get("USERPROFILE")))

    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=record_init))
    environment = dict(os.environ)
    cluster._connect_to_ray("local")
    assert calls == [(True, str(Path.home()))]
    assert dict(os.environ) == environment


def test_a_ray_worker_sends_rows_before_its_task_ends():
    rows, others_finished = [], threading.Event()

    class BlockingSampler:
        identity = "slow"

        async def sample(self, requests):
            if QUESTIONS[0] in str(requests):
                assert await asyncio.to_thread(others_finished.wait, 10)
            return [["a"] * request.count for request in requests]

    def send_row(row):
        rows.append(row)
        if len(rows) == 4:
            others_finished.set()

    worker = Worker({"model": BlockingSampler()}, "snne", lambda: 4, send_row)
    worker({"task": [pickle.dumps(list(enumerate(QUESTIONS[:5])))]})
    assert (len(rows), rows[-1][0], rows[-1][1].get("error")) == (5, 0, None)


def test_the_ray_pool_grows_with_its_cluster_within_the_concurrency():
    settings = Settings(model="m", base_url="http://127.0.0.1:1/v1", concurrency=6)
    assert plan_pool(Settings(), {"CPU": 8}, 100, can_grow=True)[:2] == (2, 100)
    assert plan_pool(Settings(), {"CPU": 8}, 100, can_grow=False)[:2] == (2, 2)
    assert plan_pool(Settings(), {}, 100, can_grow=True)[:2] == (1, 100)
    pool = plan_pool(settings, {"CPU": 8}, 100, can_grow=True)
    assert [pool.count_workers({"CPU": cores}) for cores in (8, 16, 64)] == [2, 4, 6]


@pytest.mark.integration
def test_ray_survives_losing_a_worker(tmp_path, endpoint):
    rows = labelled_records(100) + [{"question": question} for question in QUESTIONS]
    source, output_path = write_lines(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    options = ["--model", "mock", "--base-url", endpoint.url, "--no-cache", "--methods", "snne"]
    endpoint.delay = 0.05
    process = subprocess.Popen(
        [*COMMAND, "score", source, "-o", output_path, "--ray", "local", *options]
    )
    wait_until(lambda: len(endpoint.requests) > 100 or process.poll() is not None)
    port = int(endpoint.url.split(":")[2].split("/")[0])
    descendants = psutil.Process(process.pid).children(recursive=True)
    workers = [
        p for p in descendants if any(c.raddr and c.raddr.port == port for c in p.net_connections())
    ]
    workers[0].kill()
    assert process.wait(300) == 0
    results = list(read(output_path))
    assert [row["question"] for row in results] == [row["question"] for row in rows]
    assert not any("error" in row for row in results)
    expected = read_lines(invoke_command("score", source, "--limit", 100, *options).stdout)
    assert [row["scores"] for row in results[:100]] == [row["scores"] for row in expected]
