"""The Prometheus counters at /metrics."""

from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL
from tests.harness import assert_status


def read_samples(client):
    """Return the value of each sample, by its name followed by its sorted labels."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return Counter({(item.name, *sorted(item.labels.items())): item.value for item in samples})


@pytest.mark.both_databases
def test_each_recorded_decision_is_counted_once(app):
    monitor = app.create_role_client("monitor")
    # Counters are global to the process, so earlier tests have already incremented them.
    initial_samples = read_samples(monitor)
    for _ in range(2):
        headers = {"Idempotency-Key": "k"}
        assert_status(app.admin.post("/score", json=SALARY_APPLICANT, headers=headers))
    for record in (True, False):
        app.score(SALARY_MODEL, [SALARY_APPLICANT] * 3, "/score/batch", record=record)
    increments = read_samples(monitor) - initial_samples
    decision_labels = ("decision", "approve"), ("model", SALARY_MODEL), ("version", "1")
    request_labels = ("method", "POST"), ("route", "/score"), ("status", "200")
    assert increments["loandesk_decisions_total", *decision_labels] == 4
    assert increments["loandesk_request_seconds_count", *request_labels] == 2
