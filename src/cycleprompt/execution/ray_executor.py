"""The executor that distributes items over Ray actors."""

import asyncio
import logging
import math
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from cycleprompt.errors import RunStoppedError, SetupError, format_one_line, require_extra
from cycleprompt.execution.coordinator import CallCoordinator
from cycleprompt.execution.executor import ItemOutcome
from cycleprompt.execution.job import Job
from cycleprompt.execution.ray_actor import Actor, ActorClient
from cycleprompt.items import Item
from cycleprompt.pipelines.context import StepCallback
from cycleprompt.settings import Settings

START_TIMEOUT = 120
# Ray reads these on import and start-up. Without them it reports usage, and under `uv run` uploads the directory.
RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}


class RayExecutor:
    def __init__(self, clients: list[ActorClient]) -> None:
        self._clients = clients

    async def process_item(self, job: Job, item: Item, on_step: StepCallback | None) -> ItemOutcome:
        while live_clients := [client for client in self._clients if client.is_alive]:
            with suppress(ConnectionResetError):  # another actor replays the recorded calls
                outcome = await min(live_clients, key=lambda client: client.item_count).process_item(job, item)
                if on_step:
                    for index, step in enumerate(outcome.result.steps):
                        on_step(index, step)
                return outcome
        raise RunStoppedError("Every Ray worker was lost. See Ray's logs for the cause.")


@asynccontextmanager
async def open_ray_executor(settings: Settings, coordinator: CallCoordinator) -> AsyncIterator[RayExecutor]:
    with _set_ray_environment(), require_extra("ray", "The Ray engine"):
        import ray
    owns_connection = not ray.is_initialized()
    clients: list[ActorClient] = []
    try:
        if owns_connection:
            await asyncio.to_thread(_connect_to_cluster, settings.ray_address)
        clients += [ActorClient(handle, coordinator) for handle in await asyncio.to_thread(_start_actors, settings)]
        yield RayExecutor(clients)
    finally:
        for client in clients:
            client.transport_task.cancel()
        await asyncio.gather(*(client.transport_task for client in clients), return_exceptions=True)
        if owns_connection:
            ray.shutdown()


@contextmanager
def _set_ray_environment() -> Iterator[None]:
    previous_values = {name: os.environ[name] for name in RAY_ENVIRONMENT if name in os.environ}
    os.environ.update(RAY_ENVIRONMENT)
    try:
        yield
    finally:
        for name in RAY_ENVIRONMENT:
            os.environ.pop(name, None)
        os.environ.update(previous_values)


def _connect_to_cluster(address: str | None) -> None:
    import ray

    options = {} if address else {"include_dashboard": False}
    try:
        with _set_ray_environment():
            ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
    except (ConnectionError, ValueError) as error:
        raise SetupError(
            f"Cannot reach Ray at {address}: {format_one_line(error, 150)} Check `ray_address`."
        ) from error


def _start_actors(settings: Settings) -> list[Any]:
    """The actors divide each node's CPUs, which also sets the number of torch threads in each."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    if not nodes:
        raise SetupError("The Ray cluster has no node with CPUs. Start one.")
    gpu_count = int(sum(node.get("GPU", 0) for node in nodes))
    nodes = [node for node in nodes if node.get("GPU") or not gpu_count]
    actor_count = settings.workers or gpu_count or len(nodes)
    cpus = min(node["CPU"] for node in nodes) / math.ceil(actor_count / len(nodes))
    gpus = 1 / math.ceil(actor_count / gpu_count) if gpu_count else 0
    options = {"num_cpus": int(cpus) or cpus, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
    actor_class = ray.remote(enable_task_events=False, **options)(Actor)
    handles = [actor_class.remote(settings) for _ in range(actor_count)]
    handles_by_ping = {handle.receive_messages.remote([]): handle for handle in handles}
    answered_pings = ray.wait(list(handles_by_ping), num_returns=actor_count, timeout=START_TIMEOUT)[0]
    try:
        ray.get(answered_pings)
    except ray.exceptions.RayError as error:
        raise SetupError(
            f"A Ray worker did not start; install cycleprompt on every node. ({format_one_line(str(error)[-200:])})"
        ) from error
    if not answered_pings:
        raise SetupError(f"No Ray worker started in {START_TIMEOUT} s. The cluster may have no free CPUs.")
    return [handles_by_ping[ping] for ping in answered_pings]
