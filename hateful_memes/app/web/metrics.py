"""Counts and timings for Prometheus. No label holds anything that a request chose."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hateful_memes.app.review.queue import Queue
from hateful_memes.app.store.listing import VIEWS, tally
from hateful_memes.app.store.memes import SHARED
from hateful_memes.app.web.limits import BODY_LIMITS


class Metrics(Collector):
    def __init__(self, queue: Queue) -> None:
        self._queue, self.registry = queue, CollectorRegistry()
        where: dict = {"namespace": "hateful_memes", "registry": self.registry}
        self.requests = Counter("requests", "Requests that were answered", ["route", "status"], **where)
        self.seconds = Histogram("request_seconds", "The time to answer", ["route"], **where)
        self.in_progress = Gauge("requests_in_progress", "Requests that are being answered", ["route"], **where)
        self.outcomes = Counter("memes", "Memes that programs sent, by what became of them", ["outcome"], **where)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        runner, counts = self._queue.runner, tally(self._queue.store, SHARED)
        yield CounterMetricFamily("hateful_memes_batches", "Batches that the model scored", runner.batches)
        yield CounterMetricFamily("hateful_memes_batched_memes", "Memes in those batches", runner.scored)
        queue = GaugeMetricFamily("hateful_memes_queue_memes", "Memes in the shared queue", labels=["view"])
        for view in ("waiting", *VIEWS):
            queue.add_metric([view], counts[view])
        yield queue


class Measured:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        route, start = scope["path"] if scope["path"] in BODY_LIMITS else "other", time.perf_counter()

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.seconds.labels(route).observe(time.perf_counter() - start)
            await send(message)

        with self.metrics.in_progress.labels(route).track_inprogress():
            await self.app(scope, receive, send_counted)
