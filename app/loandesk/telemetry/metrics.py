"""Prometheus metrics. With several workers, each writes to files that /metrics aggregates."""

import os
from collections.abc import Collection, Iterable, Mapping

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

# Name, help, labels and value.
type GaugeSample = tuple[str, str, Mapping[str, str], float]

disable_created_metrics()  # type: ignore[no-untyped-call]
_REGISTRY = CollectorRegistry()

REQUEST_SECONDS = Histogram(
    "loandesk_request_seconds",
    "Duration of HTTP requests, in seconds.",
    ["method", "route", "status"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
    registry=_REGISTRY,
)
DECISION_COUNTER = Counter(
    "loandesk_decisions",
    "Decisions recorded.",
    ["model", "version", "decision"],
    registry=_REGISTRY,
)


class _GaugeCollector:
    def __init__(self, gauges: Iterable[GaugeSample]) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}
        for name, help_text, labels, value in gauges:
            family = self._families.setdefault(name, GaugeMetricFamily(name, help_text))
            family.add_sample(name, dict(labels), value)

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return self._families.values()


class _ModelFilter:
    """Omits the samples of `collectors` whose `model` label is not in `models`."""

    def __init__(self, collectors: Iterable[Collector], models: Collection[str]) -> None:
        self._collectors = collectors
        self._labels = {None, *models}

    def collect(self) -> Iterable[Metric]:
        for collector in self._collectors:
            for metric in collector.collect():
                metric.samples = [
                    s for s in metric.samples if s.labels.get("model") in self._labels
                ]
                yield metric


def render_metrics(gauges: Iterable[GaugeSample], models: Collection[str] | None) -> bytes:
    """Return the counters, histograms and `gauges` in the Prometheus text format.

    Unless `models` is None, the samples of other models are omitted.
    """
    registry = _REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    collectors: list[Collector] = [registry, _GaugeCollector(gauges)]
    if models is not None:
        collectors = [_ModelFilter(collectors, models)]
    return b"".join(map(generate_latest, collectors))
