"""Runs a job with Ray Data. Every node needs Casewise, and the store and pictures at the same paths."""

import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from functools import partial
from typing import Any

from casewise.workers import Job, chunked
from casewise_index.errors import CasewiseError
from casewise_models.processes import require_extra

CHUNKS_PER_CORE = 32  # of one window; the next is read only when this one is written


class RayWorkers:
    def __init__(self, address: str) -> None:
        require_extra("ray", "ray")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray
        import ray.data

        if address in {"", "local"}:  # Ray would start a cluster of its own, with its dashboard and open ports
            raise CasewiseError("--ray takes the address of a running cluster, as HOST:PORT or auto.")
        try:
            ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise CasewiseError(f"No Ray cluster answers at {address}: {error}", "ray_unreachable") from None
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        self._ray = ray

    def map(self, job: Job, items: Iterable[Any]) -> Iterator[Any]:
        """Ray runs a lost task again, so a node may stop mid-job."""
        cores = max(1, int(self._ray.cluster_resources().get("CPU", 1)))
        for window in chunked(chunked(items, job.chunk), CHUNKS_PER_CORE * cores):
            rows = [{"items": pickle.dumps(chunk)} for chunk in window]
            with redirect_stdout(sys.stderr):
                done = self._ray.data.from_items(rows, override_num_blocks=len(rows)).map(partial(_run, job)).take_all()
            for row in done:
                if isinstance(results := pickle.loads(row["results"]), Exception):
                    raise results
                yield from results


def _run(job: Job, row: dict[str, bytes]) -> dict[str, bytes]:
    # Chunks travel as bytes, since Ray Data would try to fit their mixed values into Arrow columns.
    try:
        return {"results": pickle.dumps(job(pickle.loads(row["items"])))}
    except CasewiseError as error:
        message = f"On a Ray node: {error} Every node needs the store and the pictures at the same paths."
        return {"results": pickle.dumps(CasewiseError(message, error.code))}
