"""The same FastAPI application, as a Ray Serve deployment."""

from typing import Any

from ray import serve

from casewise.service.app import create_app
from casewise.service.settings import read_settings


def build(arguments: dict[str, Any]) -> Any:
    """For `serve run casewise.ray_serve:build store=DIR replicas=2`. The other arguments are the server's settings."""
    given = dict(arguments)
    replicas = int(given.pop("replicas", 1))
    # Ray owns the socket, so assume the worst of it: a key is needed unless that is waived.
    settings = read_settings(**{"host": "0.0.0.0", "threads": 1} | given)
    options = {
        "num_replicas": replicas,
        "max_ongoing_requests": settings.max_queue,
        "max_queued_requests": settings.max_queue,
        "logging_config": {"enable_access_log": False},
    }
    return serve.deployment(serve.ingress(lambda: create_app(settings))(), name="casewise", **options).bind()
