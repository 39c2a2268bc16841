"""A Ray cluster of two nodes on loopback. Start it through `call_in_namespace`, where loopback is the only network."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from support import ROOT

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_OFFLINE": "1",
    "RAY_health_check_period_ms": "500",
    "RAY_worker_niceness": "0",  # at the default of 15, tests in another process starve the actors
}


def call_in_namespace(function, *arguments):
    """Call a module's function in network and process namespaces of its own, and return its result."""
    module = sys.modules[function.__module__].__file__
    call = f"import json, runpy; print(json.dumps(runpy.run_path({module!r})[{function.__name__!r}](*{arguments!r})))"
    path = os.pathsep.join(map(str, [ROOT / "src", ROOT, ROOT / "tests"]))
    namespaces = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--unshare-net",
        "--unshare-pid",
        "--proc",
        "/proc",
        "--die-with-parent",
    ]
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": path}
    process = subprocess.run([*namespaces, sys.executable, "-c", call], capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr[-5000:]
    return json.loads(process.stdout.splitlines()[-1])


@contextmanager
def start_cluster():
    """The cluster's address, and a function that kills its second node."""
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    try:
        second = cluster.add_node(**node)
        yield cluster.address, lambda: cluster.remove_node(second, allow_graceful=False)
    finally:
        cluster.shutdown()
