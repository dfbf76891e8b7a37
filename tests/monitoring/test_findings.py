import numpy as np
import pytest

from loandesk.messages import Message
from loandesk.monitoring.significance import (
    FAMILY_WISE_ERROR_RATE,
    HypothesisTest,
    select_significant,
)
from tests.monitoring.simulation import MonitoringSimulation, generate_population

LINEAR_SPEC = {"options": {"shape": "linear"}}
# J48's trees are strongly overconfident on their training rows.
OVERFITTED_SPEC = {"algorithm": "c45", "options": {"preset": "classic"}}


def collect_codes(items):
    return {(item["code"], item.get("feature")) for item in items}


@pytest.fixture(scope="module")
def simulation():
    return MonitoringSimulation(generate_population(), 10_000, **LINEAR_SPEC)


@pytest.mark.parametrize("spec", [LINEAR_SPEC, OVERFITTED_SPEC], ids=["linear", "overfitted"])
def test_false_positive_rate_is_at_most_five_percent(spec):
    rng = np.random.default_rng(0)
    has_findings_by_size = {30: [], 100: [], 1000: [], 10_000: []}
    for index, row_count in enumerate([300, 2000] * 10):
        simulation = MonitoringSimulation(
            generate_population(), row_count, start=index * 2000, **spec
        )
        for size, has_findings in has_findings_by_size.items():
            for repetition in range(2 if size > 1000 else 10):
                report = simulation.compute_report(
                    *simulation.sample_applicants(rng, size), repetition % 2 == 0
                )
                has_findings.append(bool(report["findings"]))
    rates = {size: np.mean(has_findings) for size, has_findings in has_findings_by_size.items()}
    assert max(rates.values()) <= 0.05, rates


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("income", lambda values, _: values * 0.7),
        ("savings", lambda values, uniform: np.where(uniform < 0.25, np.nan, values)),
        ("months_since_late", lambda values, uniform: np.where(uniform < 0.7, -9, values)),
        ("region", lambda values, uniform: np.where(uniform < 0.1, -1, values)),
    ],
)
def test_injected_shift_is_reported_for_that_input_only(simulation, name, transform):
    rng = np.random.default_rng(1)
    values, good = simulation.sample_applicants(rng, 400)
    column_index = list(simulation.columns).index(name)
    values[:, column_index] = transform(values[:, column_index], rng.random(len(good)))
    codes = collect_codes(simulation.compute_report(values, good)["findings"])
    assert {feature for code, feature in codes if code == "input_drift"} == {name}


def test_significant_but_immaterial_shift_is_not_reported(simulation):
    values, good = simulation.sample_applicants(np.random.default_rng(2), 40_000)
    values[:, list(simulation.columns).index("income")] *= 0.93
    report = simulation.compute_report(values, good)
    assert report["drift"]["inputs"][0]["p_value"] < 1e-9
    assert report["findings"] == []


def test_riskier_applicants_cause_score_drift(simulation):
    values, good = simulation.sample_applicants(np.random.default_rng(3), 1000)
    is_riskier = simulation.scorer.predict_probabilities(values) < 0.93
    report = simulation.compute_report(values[is_riskier], good[is_riskier])
    assert ("score_drift", None) in collect_codes(report["findings"])
    assert report["drift"]["score"]["shifted"]


@pytest.mark.parametrize(("code", "was_good"), [("understated", True), ("overstated", False)])
def test_bad_rate_change_is_reported(simulation, code, was_good):
    rng = np.random.default_rng(4)
    values, good = simulation.sample_applicants(rng, 3000)
    is_flipped = (good == was_good) & (rng.random(len(good)) < (0.06 if was_good else 0.6))
    report = simulation.compute_report(values, good ^ is_flipped, approved_only=was_good)
    assert collect_codes(report["findings"]) == {(f"risk_{code}", None)}


@pytest.mark.parametrize("validation", ["auto", "none"])
def test_miscalibration_since_training_is_a_note(validation):
    spec = {"algorithm": "c45", "options": {"preset": "classic", "prune": False}}
    simulation = MonitoringSimulation(generate_population(), 2000, validation=validation, **spec)
    report = simulation.compute_report(
        *simulation.sample_applicants(np.random.default_rng(5), 10_000)
    )
    assert report["findings"] == []
    assert collect_codes(report["notes"]) == {("miscalibrated", None)}
    expected_cause = {
        "auto": "miscalibration_in_validation",
        "none": "miscalibration_not_validated",
    }
    assert report["notes"][0]["parameters"]["cause"]["code"] == expected_cause[validation]


def test_holm_stops_at_first_nonsignificant_test():
    def select_p_values(*p_values):
        tests = [
            HypothesisTest(
                p_value * FAMILY_WISE_ERROR_RATE, True, Message("verbatim", text=p_value)
            )
            for p_value in p_values
        ]
        return [test.message.parameters["text"] for test in select_significant(tests)]

    assert select_p_values(0.9, 0.3, 0.45) == [0.3, 0.45, 0.9]
    assert select_p_values(0.3, 0.6, 0.7) == [0.3]
    assert select_p_values(0.4, 0.45, 0.5) == []


def test_shift_after_a_long_stable_period_is_reported_with_its_period(simulation):
    values, good = simulation.sample_applicants(np.random.default_rng(6), 16_000)
    values[12_000:, list(simulation.columns).index("income")] *= 0.68
    report = simulation.compute_report(values, good)
    assert max(drift["psi"] for drift in report["drift"]["inputs"]) < 0.1
    [finding] = [item for item in report["findings"] if item["code"] == "input_drift"]
    assert finding["feature"] == report["recent_drift"]["inputs"][0]["feature"] == "income"
    period = finding["parameters"]["period"]["parameters"]
    assert period["count"] == report["recent_drift"]["decisions"] == 1000


def test_surge_of_blanks_is_reported_within_fifty_decisions(simulation):
    values, good = simulation.sample_applicants(np.random.default_rng(7), 16_000)
    values[-50:, list(simulation.columns).index("bureau_score")] = np.nan
    [finding] = simulation.compute_report(values, good)["findings"]
    assert (finding["code"], finding["feature"]) == ("blank_drift", "bureau_score")
