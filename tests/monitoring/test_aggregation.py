import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from loandesk.monitoring.aggregation import BAD, GOOD, NO_LABEL, Rollup
from loandesk.monitoring.binned_decisions import SUMMARY_DTYPE, BinnedDecisions
from loandesk.monitoring.report import compute_statistics
from tests.monitoring.simulation import MonitoringSimulation, generate_population


def test_monthly_statistics_are_independent_of_block_boundaries():
    simulation = MonitoringSimulation(generate_population(), 500, options={"shape": "linear"})
    rng = np.random.default_rng(0)
    summaries = np.zeros(3000, SUMMARY_DTYPE)
    summaries["time"] = np.datetime64("2025-01-20") + np.arange(3000) * np.timedelta64(30, "m")
    summaries["probability"] = scores = rng.random(3000)
    good, has_outcome = rng.random(3000) < scores, rng.random(3000) < 0.7
    outcomes = np.where(has_outcome, np.where(good, GOOD, BAD), NO_LABEL)
    binned = BinnedDecisions(
        summaries, np.zeros((3000, len(simulation.baseline.inputs)), np.uint8), []
    )

    rollup = Rollup(simulation.baseline)
    for rows in (slice(0, 1000), slice(1000, 1100), slice(1100, 3000)):
        rollup.add(binned.select(rows), np.full(3000, NO_LABEL)[rows], outcomes[rows])
    report = compute_statistics(rollup, simulation.columns)

    assert [month["month"] for month in report["months"]] == ["2025-01", "2025-02", "2025-03"]
    for month in report["months"]:
        mask = has_outcome & (summaries["time"].astype("M8[M]") == np.datetime64(month["month"]))
        assert month["loans"] == mask.sum()
        assert month["auc"] == pytest.approx(roc_auc_score(good[mask], scores[mask]))
    assert report["calibration"]["auc"] == pytest.approx(
        roc_auc_score(good[has_outcome], scores[has_outcome])
    )
