"""Child processes: one for torch, which must never meet FAISS, and a pool for reading inputs."""

import importlib
import importlib.util
import os
import threading
import time
from functools import cache
from typing import Any

from casewise_index.errors import CasewiseError
from casewise_models.machine import cpu_quota

# OpenMP threads that spin while they wait make training many times slower on a busy machine.
_CALM = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise CasewiseError(
            f"This needs {', '.join(missing)}, from Casewise's '{extra}' extra. "
            f"In a clone of Casewise, run: pip install '.[{extra}]'",
            "missing_extra",
        )


def require_training() -> None:
    require_extra("train", "torch", "onnx", "onnxscript", "sklearn")


@cache
def process_pool(size: int, threads: int, purpose: str) -> Any:
    """One lasting pool for each purpose. loky, unlike multiprocessing, does not re-run the user's script."""
    from loky import ProcessPoolExecutor

    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads)) | _CALM
    return ProcessPoolExecutor(size, env=limits, initializer=_follow_parent, initargs=(os.getpid(),))


def run_training(function: str, *arguments: Any) -> Any:
    """Call `module.function` of the training package in the torch process."""
    from loky import BrokenProcessPool

    require_training()
    threads = int(os.environ.get("OMP_NUM_THREADS") or cpu_quota())
    pool = process_pool(1, threads, "torch")
    try:
        return pool.submit(_call, function, arguments).result()
    except (BrokenProcessPool, KeyboardInterrupt) as error:
        pool.shutdown(wait=False, kill_workers=True)
        process_pool.cache_clear()
        if isinstance(error, KeyboardInterrupt):
            raise
        raise CasewiseError("The training process was killed, most likely for lack of memory.") from error


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    module, _, name = function.rpartition(".")
    return getattr(importlib.import_module(f"casewise_models.training.{module}"), name)(*arguments)


def _follow_parent(parent: int) -> None:
    """A child whose parent was killed must not train on for an hour."""
    import signal

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=watch, daemon=True).start()
