"""A two-node Ray cluster that talks to nothing but loopback."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.running import until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _tree(node):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]
    return []


def _stop(node):
    for process in _tree(node) if node.poll() is None else []:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    node.wait()


@dataclass
class Cluster:
    address: str
    env: dict
    nodes: list

    def stop_worker(self):
        _stop(self.nodes[1])

    def worker_is_answering(self):
        """Whether a process of the second node has opened a bundle."""
        with suppress(psutil.Error):
            return any(
                file.path.endswith("records.jsonl") for process in _tree(self.nodes[1]) for file in process.open_files()
            )
        return False

    def listening_hosts(self):
        sockets = [each for node in self.nodes for process in _tree(node) for each in process.net_connections("tcp")]
        return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


@contextmanager
def two_nodes():
    with tempfile.TemporaryDirectory(
        prefix="ray", dir="/tmp", ignore_cleanup_errors=True
    ) as home:  # socket paths must be short
        # Without this file Ray asks the cloud metadata addresses where it runs, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        env = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps every address on loopback
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }
        port = free_port()
        cluster = Cluster(f"127.0.0.1:{port}", env, [])
        common = ["--block", "--node-ip-address=127.0.0.1", "--num-cpus=1", "--num-gpus=0", '--resources={"TPU": 0}']
        common += ["--object-store-memory=100000000", "--disable-usage-stats", "--dashboard-agent-listen-port=0"]
        try:
            for role in (["--head", f"--port={port}", "--include-dashboard=false"], [f"--address={cluster.address}"]):
                log = Path(home, f"node-{len(cluster.nodes)}.log")
                with log.open("w") as file:
                    command = [Path(sys.executable).with_name("ray"), "start", *role, *common]
                    cluster.nodes.append(
                        subprocess.Popen(command, env=env | {"PYTHONUNBUFFERED": "1"}, stdout=file, stderr=file)
                    )
                until(lambda log=log: cluster.nodes[-1].poll() is not None or "block forever" in log.read_text(), 120)
                assert cluster.nodes[-1].poll() is None, log.read_text()
            yield cluster
        finally:
            for node in reversed(cluster.nodes):
                _stop(node)
