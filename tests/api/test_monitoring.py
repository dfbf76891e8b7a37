"""The monitoring report and its Prometheus gauges."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from tests.api.calls import (
    SALARY_MODEL,
    SAVINGS_MODEL,
    get_monitoring_report,
    report_outcomes,
    score_rows,
    train_version,
    wait_for_segments,
)
from tests.api.messages import assert_message
from tests.api.sample_books import (
    LINEAR_SAMPLE_SPEC,
    generate_sample_book,
    generate_sample_rows,
    parse_csv,
)
from tests.books import FAST_SPEC, generate_book
from tests.harness import assert_problem, assert_status


@pytest.fixture(scope="module")
def decisions(app):
    """1,500 decisions without drift, then 1,200 with it. Rollups cover only the first 2,000."""
    train_version(app, "lender", generate_sample_book(4000), LINEAR_SAMPLE_SPEC, activate=True)
    policy = {"threshold": 0.87, "refer_from": 0.8}
    assert_status(app.admin.put("/admin/models/lender/policy", json=policy))
    decisions = score_rows(app, "lender", generate_sample_rows(1500, seed=1))
    decisions += score_rows(app, "lender", generate_sample_rows(1200, seed=2, drift=0.8))
    report_outcomes(app, decisions[:2400])
    wait_for_segments(app, "lender", 2)
    return decisions


@pytest.mark.both_databases
def test_drift_is_reported_for_the_shifted_feature_and_period(app, decisions):
    boundary = decisions[1500]["created_at"]
    stable_report = get_monitoring_report(app, "lender", to=boundary)
    assert (stable_report["findings"], stable_report["notes"]) == ([], [])
    assert stable_report["volumes"]["decisions"] == 1500

    report = get_monitoring_report(app, "lender", **{"from": boundary})
    assert next(iter(report)) == "findings"
    assert report["volumes"]["decisions"] == 1200
    [finding] = [item for item in report["findings"] if item["code"] == "input_drift"]
    input_drifts = report["drift"]["inputs"]
    assert finding["feature"] == input_drifts[0]["feature"] == "income"
    assert_message(finding, "input_drift", psi=input_drifts[0]["psi"])
    assert [drift["feature"] for drift in input_drifts if drift["shifted"]] == ["income"]


@pytest.mark.both_databases
def test_statistics_match_scipy_and_scikit_learn(app, decisions):
    report = get_monitoring_report(app, "lender")
    decision_counts = Counter(row["decision"] for row in decisions)
    assert {name: report["volumes"][name] for name in decision_counts} == decision_counts
    assert report["volumes"]["referral_rate"] == decision_counts["refer"] / 2700 > 0

    reason_counts = Counter(
        code for row in decisions for code in {reason["code"] for reason in row["reasons"]}
    )
    expected_reasons = sorted(reason_counts.items(), key=lambda item: (-item[1], item[0]))[:10]
    assert [(item["code"], item["decisions"]) for item in report["reasons"]] == expected_reasons

    [housing] = [drift for drift in report["drift"]["inputs"] if drift["feature"] == "housing"]
    actual_counts = Counter(row["housing"] for row in decisions)
    training_counts = Counter(row["housing"] for row in generate_sample_rows(4000))
    assert {item["label"]: item["decisions"] for item in housing["bins"]} == actual_counts
    table = [
        [counts[level] for level in actual_counts] for counts in (actual_counts, training_counts)
    ]
    assert housing["psi"] == pytest.approx(stats.entropy(*table) + stats.entropy(*table[::-1]))
    p_values = [
        stats.chi2_contingency(table, lambda_=statistic).pvalue
        for statistic in ("pearson", "log-likelihood")
    ]
    assert housing["p_value"] == pytest.approx(max(p_values))

    is_good = np.array([row["outcome"] == "good" for row in decisions[:2400]])
    probabilities = np.array([row["probability"] for row in decisions[:2400]])
    calibration, bad_count = report["calibration"], (~is_good).sum()
    assert calibration["auc"] == pytest.approx(roc_auc_score(is_good, probabilities), abs=1e-12)
    jeffreys_p_value = stats.beta.cdf(
        1 - probabilities.mean(), bad_count + 0.5, is_good.sum() + 0.5
    )
    assert calibration["p_value"] == pytest.approx(jeffreys_p_value)
    assert sum(band["bad"] for band in calibration["bands"]) == calibration["bad"] == bad_count

    sex, age = report["groups"]
    is_approved = [row["decision"] == "approve" for row in decisions if row["sex"] == "female"]
    [female] = [group for group in sex["groups"] if group["label"] == "female"]
    assert (female["decisions"], female["approved"]) == (len(is_approved), sum(is_approved))
    assert len(age["groups"]) == 5


@pytest.mark.both_databases
@pytest.mark.usefixtures("decisions")
def test_gauges_equal_the_reports_statistics(app):
    report = get_monitoring_report(app, "lender")
    lines = app.admin.get("/metrics").text.splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if 'model="lender"' in line)
    auc = samples['loandesk_monitoring_auc{model="lender",version="1"}']
    psi = samples['loandesk_monitoring_input_psi{feature="income",model="lender",version="1"}']
    assert float(auc) == report["calibration"]["auc"]
    assert float(psi) == report["drift"]["inputs"][0]["psi"]


@pytest.mark.both_databases
def test_small_sample_gets_a_note_and_no_statistics(app):
    assert get_monitoring_report(app, SAVINGS_MODEL)["volumes"]["approval_rate"] is None
    app.score(SAVINGS_MODEL, {"savings": "low", "assets": "low", "income": 30})
    report = get_monitoring_report(app, SAVINGS_MODEL)
    assert report["findings"] == []
    assert report["notes"][0]["code"] == "too_few_decisions"
    assert report["drift"]["score"]["psi"] is report["calibration"]["auc"] is None


def test_invalid_request_is_rejected(app):
    url = f"/admin/models/{SALARY_MODEL}/monitoring"
    assert_problem(app.admin.get("/admin/models/unknown/monitoring"), 404, "model_not_found")
    assert_problem(app.admin.get(url, params={"version": 9}), 404, "version_not_found")
    assert_problem(app.admin.get(url, params={"from": "2025-02-01", "to": "2025-01-01"}), 422)
    assert_problem(app.create_role_client("client").get(url), 403)
    assert_status(app.create_role_client("analyst").get(url))


def test_column_monitored_by_default_has_groups(app):
    train_version(app, "defaults", generate_book(), FAST_SPEC, activate=True)
    score_rows(app, "defaults", parse_csv(generate_book(100, seed=1)))
    [sex] = get_monitoring_report(app, "defaults")["groups"]
    assert {group["label"] for group in sex["groups"]} == {"F", "M"}
