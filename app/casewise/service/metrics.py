"""Prometheus metrics. Several workers keep their counts in a shared folder, and any of them reports the sum."""

import os
from collections.abc import Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from casewise.service.registry import Registry

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self, models: Registry) -> None:
        self._models, self._own = models, CollectorRegistry()
        requests = Counter("casewise_requests", "Requests.", ["route", "model", "status"], registry=self._own)
        seconds = Histogram(
            "casewise_request_seconds", "Time to respond.", ["route", "model"], buckets=SECONDS, registry=self._own
        )
        errors = Counter("casewise_errors", "Refused requests and batch items.", ["model", "code"], registry=self._own)
        answers = Counter("casewise_answers", "Answers given.", ["model"], registry=self._own)
        unfamiliar = Counter(
            "casewise_unfamiliar_answers", "Answers to unfamiliar inputs.", ["model"], registry=self._own
        )
        # Label values come from the routes and the store, never from a client, so these caches stay small.
        self._requests, self._seconds, self._errors = (
            cache(requests.labels),
            cache(seconds.labels),
            cache(errors.labels),
        )
        self._answers, self._unfamiliar = cache(answers.labels), cache(unfamiliar.labels)

    def request(self, route: str, model: str, status: int, seconds: float) -> None:
        self._requests(route, model, status).inc()
        self._seconds(route, model).observe(seconds)

    def error(self, model: str, code: str) -> None:
        self._errors(model, code).inc()

    def answer(self, model: str, unfamiliar: bool) -> None:
        self._answers(model).inc()
        self._unfamiliar(model).inc(unfamiliar)

    def exposition(self) -> bytes:
        scrape = CollectorRegistry()
        scrape.register(_ModelStates(self._models))
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._own) + generate_latest(scrape)
        multiprocess.MultiProcessCollector(scrape)
        return generate_latest(scrape)


class _ModelStates(Collector):
    def __init__(self, models: Registry) -> None:
        self._models = models

    def collect(self) -> Iterable[GaugeMetricFamily]:
        serving = GaugeMetricFamily("casewise_model_info", "The version being served.", labels=["model", "version"])
        failing = GaugeMetricFamily(
            "casewise_model_load_failed", "1 while the current version cannot be loaded.", labels=["model"]
        )
        current, problems = self._models.current, self._models.problems
        for name, model in current.items():
            serving.add_metric([name, model.loaded.version], 1)
        for name in sorted({*current, *problems}):
            failing.add_metric([name], name in problems)
        return [serving, failing]
