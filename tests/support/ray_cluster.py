"""A two-node Ray cluster that talks to nothing but loopback."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

NODES = """
from ray.cluster_utils import Cluster
size = dict(num_cpus=1, num_gpus=0, resources={"TPU": 0}, object_store_memory=100_000_000, node_ip_address="127.0.0.1")
cluster = Cluster(initialize_head=True, head_node_args=size | {"include_dashboard": False})
worker = cluster.add_node(**size)
print("started", cluster.address, worker.all_processes["raylet"][0].process.pid, flush=True)
input()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _tree(root):
    with suppress(psutil.NoSuchProcess):
        return [root, *root.children(recursive=True)]
    return []


def _kill(root):
    for process in _tree(root):
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Cluster(NamedTuple):
    address: str
    env: dict
    whole: psutil.Process
    worker: psutil.Process

    def stop_worker(self):
        _kill(self.worker)

    def worker_is_answering(self):
        """Whether a process of the second node has opened a bundle."""
        with suppress(psutil.Error):
            return any(file.path.endswith("records.jsonl") for each in _tree(self.worker) for file in each.open_files())
        return False

    def listening_hosts(self):
        sockets = [each for process in _tree(self.whole) for each in process.net_connections("tcp")]
        return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


@contextmanager
def two_nodes():
    # Under /tmp, since the paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file Ray asks the cloud metadata addresses where it runs, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        env = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps every address on loopback
            "RAY_health_check_period_ms": "1000",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", NODES], env=env, **pipes) as starter:
            whole = psutil.Process(starter.pid)
            try:
                _, address, worker = next(line for line in starter.stdout if line.startswith("started")).split()
                yield Cluster(address, env, whole, psutil.Process(int(worker)))
            finally:
                _kill(whole)
