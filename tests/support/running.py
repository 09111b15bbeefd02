"""The command line in this process, and real servers on loopback."""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import httpx

from casewise.cli.main import main

COMMAND = [sys.executable, "-m", "casewise"]


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def cli(*arguments, fails=False):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with mock.patch.object(sys, "argv", ["casewise", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stopped:
            code = stopped.code or 0
    assert bool(code) == fails, err.getvalue()
    return Result(code, out.getvalue(), err.getvalue())


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


class Server(NamedTuple):
    process: subprocess.Popen
    url: str
    http: httpx.Client
    output: Path

    @property
    def address(self):
        return "127.0.0.1", httpx.URL(self.url).port

    def logs(self):
        return _events(self.output)

    def explain(self, model, value, **options):
        return self.http.post(f"/v1/models/{model}/explain", json={"input": value}, **options)


def _events(output):
    return [json.loads(line) for line in output.read_text().splitlines(keepends=True) if line[0] + line[-1] == "{\n"]


@contextmanager
def running(*command, env=None, cwd=None):
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w") as file:
        output = Path(file.name)
        process = subprocess.Popen(
            list(map(str, command)), stdout=file, stderr=file, env=os.environ | (env or {}), cwd=cwd
        )

        def url():
            assert process.poll() is None, output.read_text()
            return next((event["url"] for event in _events(output) if event["event"] == "listening"), None)

        try:
            with httpx.Client(base_url=until(url, 300), timeout=60) as http:
                http.get("/healthz").raise_for_status()
                yield Server(process, url(), http, output)
        finally:
            process.terminate()
            process.wait(60)


def serving(store, *flags, env=None):
    return running(*COMMAND, "serve", "--store", store, "--port", 0, "--reload-seconds", 0.1, *flags, env=env)
