"""JSON logs, which hold no inputs; and the audit log of answers."""

import hmac
import logging
import os
import sys
import traceback
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from casewise_index.errors import CasewiseError


def _line(fields: dict[str, Any]) -> bytes:
    return orjson.dumps({"time": datetime.now(UTC)} | fields, option=orjson.OPT_APPEND_NEWLINE, default=str)


def log(event: str, level: str = "info", **fields: Any) -> None:
    sys.stderr.write(_line({"level": level, "event": event} | fields).decode())


def trace_of(error: BaseException) -> dict[str, Any]:
    """Where it happened, without its message, which may quote an input."""
    frames = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)]
    return {"exception": type(error).__name__, "trace": frames}


class LibraryLogs(logging.Handler):
    """Puts what uvicorn and other libraries say in the same form."""

    def emit(self, record: logging.LogRecord) -> None:
        ours = record.name.startswith("uvicorn")  # another library's arguments may come from a request
        error = record.exc_info and record.exc_info[1]
        message = record.getMessage() if ours else f"{record.module}:{record.lineno}"
        log(record.name, record.levelname.lower(), message=message, **(trace_of(error) if error else {}))


class AuditLog:
    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key.encode()
        try:
            self._append(b"")
        except OSError as error:
            raise CasewiseError(f"The audit log {path} cannot be written: {error.strerror}.") from None

    def record(self, request_id: str, value: Any, answer: dict[str, Any]) -> None:
        """An answer that cannot be recorded is not given."""
        sent = (
            value
            if isinstance(value, bytes)
            else value.encode()
            if isinstance(value, str)
            else orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
        )
        entry = {
            "request_id": request_id,
            "model": answer["model"]["name"],
            "version": answer["model"]["version"],
            "input_hash": hmac.digest(self._key, sent, "sha256").hex(),
            "prediction": answer["prediction"],
            "neighbors": [case["id"] for case in answer["neighbors"]],
        }
        try:
            self._append(_line(entry))
        except OSError as error:
            log("audit_failed", "error", reason=error.strerror)
            raise CasewiseError("The audit log cannot be written, so no answer is given.", "audit_failed") from None

    def _append(self, line: bytes) -> None:
        # Opened each time, so that it can be rotated; one appending write, so that workers' lines never mix.
        file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            if os.write(file, line) < len(line):
                raise OSError(0, "The disk is full")
        finally:
            os.close(file)
