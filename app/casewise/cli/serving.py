"""Commands that start the server."""

import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, show_default=False)


Port = Annotated[int | None, _flag("Default 8000; 0 picks a free one.")]


def serve(
    context: typer.Context,
    store: Annotated[Path | None, _flag("The folder of models. Required.")] = None,
    host: Annotated[str | None, _flag("Default 127.0.0.1.")] = None,
    port: Port = None,
    workers: Annotated[int | None, _flag("Processes. Default 1.")] = None,
    threads: Annotated[
        int | None, _flag("Picture threads in each worker. Default: its share of the CPU quota.")
    ] = None,
    api_keys: Annotated[str | None, _flag("Comma-separated keys that see everything.")] = None,
    answer_keys: Annotated[str | None, _flag("Comma-separated keys that get answers, but no case's identity.")] = None,
    allow_unauthenticated: Annotated[
        bool | None, _flag("Listen beyond loopback with no key.", "--allow-unauthenticated")
    ] = None,
    cors_origins: Annotated[str | None, _flag("Comma-separated origins whose pages may call the API.")] = None,
    audit_log: Annotated[Path | None, _flag("Append a line for each answer to this file.")] = None,
    audit_key: Annotated[str | None, _flag("The secret with which the audit log hashes inputs.")] = None,
    max_body_mb: Annotated[float | None, _flag("Default 32.")] = None,
    max_batch: Annotated[int | None, _flag("Inputs in one batch. Default 256.")] = None,
    max_pixels: Annotated[int | None, _flag("Of one picture. Default 80,000,000.")] = None,
    max_atoms: Annotated[int | None, _flag("Heavy atoms of one molecule. Default 200.")] = None,
    max_k: Annotated[int | None, _flag("The largest k that a request may ask for. Default 200.")] = None,
    max_queue: Annotated[int | None, _flag("Requests in each of a worker's two queues. Default 128.")] = None,
    memory_mb: Annotated[int | None, _flag("For uploads and decoding, in each worker. Default 1024.")] = None,
    upload_seconds: Annotated[float | None, _flag("For a request to arrive. Default 30.")] = None,
    drain_seconds: Annotated[int | None, _flag("For requests to finish after SIGTERM. Default 25.")] = None,
    reload_seconds: Annotated[float | None, _flag("Between looks at the store. Default 1.")] = None,
) -> None:
    """Serve every model in a store. Each flag is also a variable, such as CASEWISE_API_KEYS."""
    _one_thread_for_arithmetic()
    from casewise.service.server import serve as run
    from casewise.service.settings import read_settings

    run(read_settings(**context.params))


def demo(
    port: Port = None,
    store: Annotated[Path | None, _flag("Keep the models here, and reuse them. Default: a temporary folder.")] = None,
    train_only: Annotated[bool, _flag("Train into --store, and stop.", "--train-only")] = False,
) -> None:
    """Train the built-in examples and serve them."""
    from casewise_index.errors import CasewiseError
    from casewise_models.processes import require_training

    require_training()
    from casewise.demo import curl_lines, train_demo
    from casewise.service.server import listening_socket, url_of
    from casewise.service.server import serve as run
    from casewise.service.settings import read_settings

    if train_only and store is None:
        raise CasewiseError("--train-only needs --store, or the models would be thrown away.")
    with tempfile.TemporaryDirectory(prefix="casewise-demo-") as scratch:
        folder = (store or Path(scratch, "store")).absolute()
        if train_only:
            train_demo(folder, Path(scratch))
            return
        settings = read_settings(store=folder, port=port)
        with listening_socket(settings) as listener:  # a port in use is found before the training, not after
            train_demo(folder, Path(scratch))
            print(curl_lines(url_of(listener), Path(scratch)), flush=True)
            run(settings, listener)


def _one_thread_for_arithmetic() -> None:
    """These libraries size their pools by the host's cores, and one query is too small to share."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
