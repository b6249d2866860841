"""The pipeline on Ray Data. Each worker loads the models once."""

import atexit
import logging
import os
import pickle
import secrets
import shutil
import site
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from queue import Empty
from typing import Any, NamedTuple

from ..client import Doubt
from ..errors import SetupError, require_extra, summarize_error
from ..pipeline import Methods
from ..schema.record import Row
from ..settings import Settings
from ..utils.event_loop import IDLE, poll_in_background

RECORDS_PER_TASK = 32


class WorkerPool(NamedTuple):
    """The initial and maximum number of workers, and the resources of each."""

    min_size: int
    max_size: int
    cores: int
    gpus: int

    def count_workers(self, resources: Mapping[str, float]) -> int:
        """Return the number of workers on a cluster with `resources`."""
        capacity = resources.get("GPU", 0) if self.gpus else resources.get("CPU", 0) // self.cores
        return max(1, min(int(capacity), self.max_size))


def plan_pool(
    settings: Settings, resources: Mapping[str, float], task_count: int, can_grow: bool
) -> WorkerPool:
    """Size the pool for `settings` on a cluster with `resources`."""
    gpus = int(settings.device != "cpu" and resources.get("GPU", 0) >= 1)
    # Four cores share one copy of the models, but a small machine still gets two workers.
    cores = 4 if resources.get("CPU", 0) >= 8 and not gpus else 1
    # Each worker has at least one request in flight.
    max_size = min(task_count, settings.concurrency) if _has_endpoint(settings) else task_count
    pool = WorkerPool(1, max_size, cores, gpus)
    min_size = pool.count_workers(resources)
    return pool._replace(min_size=min_size, max_size=max_size if can_grow else min_size)


def _has_endpoint(settings: Settings) -> bool:
    return any(value for name, value in settings.to_dict().items() if name.endswith("base_url"))


def _compute_worker_concurrency(settings: Settings, pool: WorkerPool) -> int:
    """Return one worker's share of `--concurrency`, at the cluster's current size."""
    import ray

    worker_count = pool.count_workers(ray.cluster_resources()) if _has_endpoint(settings) else 1
    return max(1, settings.concurrency // worker_count)


class Worker:
    """Scores tasks, and sends each row as it finishes, so an interrupted run loses none."""

    def __init__(
        self,
        arguments: dict[str, Any],
        methods: Methods,
        get_concurrency: Callable[[], int],
        send_row: Callable[[tuple[int, Row]], None],
    ) -> None:
        self._arguments, self._methods = dict(arguments), methods
        self._get_concurrency, self._send_row = get_concurrency, send_row
        self._doubt: Doubt | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bytes]]:
        failure = None
        try:
            concurrency = self._get_concurrency()
            if not self._doubt or self._doubt.settings.concurrency != concurrency:
                self._arguments["concurrency"] = concurrency
                self._doubt = Doubt(**self._arguments)
            engine = self._doubt.engine
            task = pickle.loads(batch["task"][0])
            for index, outcome in engine.assess_unordered(task, engine.make_plan(self._methods)):
                self._send_row((index, outcome.added_fields))
        except SetupError as error:  # Raised here, it would reach the user as Ray's traceback.
            failure = error
        return {"failure": [pickle.dumps(failure)]}


@contextmanager
def _override_environment(variables: dict[str, str]) -> Iterator[None]:
    original = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)


def _connect_to_ray(address: str) -> None:
    import ray

    log_options = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address != "local":
        try:
            ray.init(address, **log_options)
        except (ConnectionError, ValueError) as error:
            raise SetupError(f"cannot reach Ray at {address}: {summarize_error(error)}") from None
        return
    # Ray would otherwise store its token in the home directory.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Even with usage statistics disabled, Ray queries the cloud providers' metadata addresses
    # unless it finds this file in the home directory. The workers keep the real home.
    home = tempfile.mkdtemp(prefix="eigendoubt-ray-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    variables = ("HOME", "USERPROFILE")  # Windows reads the second.
    runtime_env = {"env_vars": dict.fromkeys(variables, str(Path.home()))}
    head_environment = {"PYTHONUSERBASE": site.getuserbase(), "RAY_USAGE_STATS_ENABLED": "0"}
    with _override_environment(head_environment | dict.fromkeys(variables, home)):
        ray.init("local", include_dashboard=False, runtime_env=runtime_env, **log_options)


def score_on_ray(
    address: str, doubt: Doubt, methods: Methods, records: Iterable[tuple[int, object]]
) -> Iterator[tuple[int, Row]]:
    """Yield each record's index and added fields as it finishes. Ray retries lost tasks."""
    if address.startswith("ray://"):
        raise SetupError(
            "Ray Data does not work over ray://. Run this command on one of the cluster's nodes "
            "with --ray auto, directly or through `ray job submit`"
        )
    require_extra("ray", "ray")
    # A thread that outlives the run must not start a cluster of its own.
    os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
    if address == "local":  # Keeps Ray's own ports on loopback.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import pyarrow
    import ray
    from ray.util.queue import Queue
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    _connect_to_ray(address)
    try:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        source = iter(records)
        tasks = iter(lambda: list(islice(source, RECORDS_PER_TASK)), [])
        blocks = [ray.put(pyarrow.table({"task": [pickle.dumps(task)]})) for task in tasks]
        if not blocks:
            return
        pool = plan_pool(doubt.settings, ray.cluster_resources(), len(blocks), address != "local")
        on_driver_node = NodeAffinitySchedulingStrategy(
            ray.get_runtime_context().get_node_id(), soft=True
        )
        row_queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": on_driver_node})
        scored = ray.data.from_arrow_refs(blocks).map_batches(
            Worker,
            fn_constructor_args=(
                doubt.arguments | {"calibration": doubt.calibration},
                methods,
                partial(_compute_worker_concurrency, doubt.settings, pool),
                row_queue.put,
            ),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(
                min_size=pool.min_size, max_size=pool.max_size, max_tasks_in_flight_per_actor=2
            ),
            num_cpus=pool.cores,
            num_gpus=pool.gpus,
        )
        seen_indices = set()
        for index, added in _iter_results(
            scored.iter_batches(batch_size=None, prefetch_batches=0), row_queue
        ):
            if index not in seen_indices:  # A retried task sends its first rows again.
                seen_indices.add(index)
                yield index, added
    finally:
        ray.shutdown()


def _iter_results(tasks: Iterable[dict[str, Any]], row_queue: Any) -> Iterator[tuple[int, Row]]:
    """Yield the rows of `row_queue` until all `tasks` have ended or one has failed."""
    for task in poll_in_background(tasks):
        if task is IDLE:
            with suppress(Empty):
                yield row_queue.get(timeout=0.1)
        yield from row_queue.get_nowait_batch(row_queue.size())
        if task is not IDLE:
            for failure in filter(None, map(pickle.loads, task["failure"])):
                raise failure
