"""The main figures of monitoring reports as Prometheus gauges."""

import threading
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from loandesk.schemas.monitoring import Finding, MonitoringStatistics
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.monitoring.reports import MonitoringService
from loandesk.store.ids import get_utc_now
from loandesk.telemetry.metrics import GaugeSample

_RECENT_PERIOD = timedelta(days=30)
# A result is cached for this multiple of its computation time, so scrapes cost at most 1% of CPU.
_CACHE_TTL_FACTOR = 100
_MAX_CACHE_TTL_SECONDS = 600

_HELP_TEXTS = {
    "findings": "Findings of drift in the last 30 days, and of risk over the version's life.",
    "decisions": "Decisions in the last 30 days.",
    "decision_share": "The share of each decision in the last 30 days.",
    "override_rate": "The share of the last 30 days' decisions that a reviewer reversed.",
    "score_psi": "PSI of the score over the last 30 days.",
    "input_psi": "PSI of an input over the last 30 days.",
    "impact_ratio": "A group's approval rate over the reference group's, in the last 30 days.",
    "loans": "The version's decisions that have an outcome.",
    "auc": "AUC on those loans.",
    "bad_rate": "The share of those loans that went bad.",
    "predicted_bad_rate": "The share of those loans that was predicted to go bad.",
}


class _CacheEntry(NamedTuple):
    expires_at: float
    samples: list[GaugeSample]
    findings: list[Finding]


class GaugeService:
    def __init__(self, registry: ModelRegistry, monitoring: MonitoringService) -> None:
        self._registry = registry
        self._monitoring = monitoring
        self._lock = threading.Lock()
        self._cache: dict[tuple[str, int], _CacheEntry] = {}

    def collect_samples(self) -> list[GaugeSample]:
        """Return the gauge samples of every live model."""
        deployments = self._registry.live_deployments.items()
        entries = [self._get_entry(name, deployment.version) for name, deployment in deployments]
        return [sample for entry in entries for sample in entry.samples]

    def get_findings(self, name: str, version: int) -> list[Finding]:
        """Return the findings that the gauges count for the live `version` of model `name`."""
        return self._get_entry(name, version).findings

    def _get_entry(self, name: str, version: int) -> _CacheEntry:
        with self._lock:
            now = time.monotonic()
            self._cache = {key: item for key, item in self._cache.items() if item.expires_at >= now}
            if (name, version) not in self._cache:
                self._cache[name, version] = self._compute_entry(name, version)
            return self._cache[name, version]

    def _compute_entry(self, name: str, version: int) -> _CacheEntry:
        start_time = time.monotonic()
        lifetime = recent = self._monitoring.build_report(name, version)
        since = get_utc_now() - _RECENT_PERIOD
        if lifetime["months"] and lifetime["months"][0]["month"] <= f"{since:%Y-%m}":
            recent = self._monitoring.build_report(name, version, since)
        version_labels = {"model": name, "version": str(version)}
        samples: list[GaugeSample] = [
            (f"loandesk_monitoring_{key}", _HELP_TEXTS[key], version_labels | labels, float(value))
            for key, labels, value in _extract_values(recent, lifetime)
            if value is not None
        ]
        end_time = time.monotonic()
        ttl_seconds = min(_CACHE_TTL_FACTOR * (end_time - start_time), _MAX_CACHE_TTL_SECONDS)
        return _CacheEntry(end_time + ttl_seconds, samples, _select_findings(recent, lifetime))


def _select_findings(recent: MonitoringStatistics, lifetime: MonitoringStatistics) -> list[Finding]:
    # Drift shows in recent decisions, but outcomes arrive months after their decisions.
    drift = [finding for finding in recent["findings"] if finding["code"].endswith("_drift")]
    risk = [finding for finding in lifetime["findings"] if finding["code"].startswith("risk_")]
    return drift + risk


def _extract_values(
    recent: MonitoringStatistics, lifetime: MonitoringStatistics
) -> Iterator[tuple[str, dict[str, str], float | None]]:
    """Yield the name, labels and value of each gauge."""
    volumes, calibration = recent["volumes"], lifetime["calibration"]
    yield "findings", {}, len(_select_findings(recent, lifetime))
    yield "decisions", {}, volumes["decisions"]
    yield "decision_share", {"decision": "approve"}, volumes["approval_rate"]
    yield "decision_share", {"decision": "refer"}, volumes["referral_rate"]
    yield "decision_share", {"decision": "decline"}, volumes["decline_rate"]
    yield "override_rate", {}, volumes["override_rate"]
    yield "score_psi", {}, recent["drift"]["score"]["psi"]
    for feature_drift in recent["drift"]["inputs"]:
        yield "input_psi", {"feature": feature_drift["feature"]}, feature_drift["psi"]
    for report in recent["groups"]:
        for group in report["groups"]:
            labels = {"feature": report["feature"], "group": group["label"]}
            yield "impact_ratio", labels, group["impact_ratio"]
    yield "loans", {}, calibration["loans"]
    yield "auc", {}, calibration["auc"]
    yield "bad_rate", {}, calibration["bad_rate"]
    yield "predicted_bad_rate", {}, calibration["predicted_bad_rate"]
