"""What Prometheus reads at /metrics. No label holds anything that a caller wrote."""

import time
from collections.abc import Collection
from datetime import datetime
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self, is_shared: bool) -> None:
        """Shared metrics add up over the processes that have the same PROMETHEUS_MULTIPROC_DIR."""
        self._registry = CollectorRegistry()
        if is_shared:
            MultiProcessCollector(self._registry)
        own = None if is_shared else self._registry
        self.requests = Counter("textnn_requests", "Requests answered.", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "textnn_request_duration_seconds", "From headers to answer.", ["route"], buckets=_BUCKETS, registry=own
        )
        self.results = Counter("textnn_results", "Results given, such as texts classified.", ["route"], registry=own)
        self.reloads = Counter("textnn_reloads", "Attempts to load a changed run.", ["outcome"], registry=own)
        self._trained = Gauge(
            "textnn_model_trained_timestamp_seconds",
            "When the model in use was trained, or 0 if its run does not say.",
            multiprocess_mode="mostrecent",
            registry=own,
        )
        for outcome in ("ok", "failed"):  # an alert sees a rise only in a series that began at 0
            self.reloads.labels(outcome)

    def now_serving(self, trained: str | None) -> None:
        self._trained.set(datetime.fromisoformat(trained).timestamp() if trained else 0)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)


class MetricsMiddleware:
    """Counts and times every request. An endpoint says in `scope["results"]` how many results it gave."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: Collection[str]) -> None:
        self._app, self._routes = app, routes
        self._requests = cache(metrics.requests.labels)  # finding a series costs more than adding to it
        self._seconds = {route: metrics.seconds.labels(route) for route in (*routes, "other")}
        self._results = cache(metrics.results.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        route = scope["path"] if scope["path"] in self._routes else "other"
        start = time.perf_counter()

        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests(route, message["status"]).inc()
                self._seconds[route].observe(time.perf_counter() - start)
                if "results" in scope:
                    self._results(route).inc(scope["results"])
            await send(message)

        await self._app(scope, receive, count_and_send)
