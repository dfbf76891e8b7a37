"""Prints monitoring reports and champion/challenger comparisons."""

from loandesk.cli import terminal
from loandesk.cli.terminal import NumericText, format_count, format_decimal, format_percent
from loandesk.schemas.exchange import Evaluation
from loandesk.schemas.monitoring import (
    Calibration,
    CalibrationReport,
    Comparison,
    DecisionRates,
    DriftReport,
    GradeStatistics,
    GroupReport,
    MonitoringReport,
    ReplayStatistics,
)

# Features with significant drift are printed even beyond this limit.
_MAX_DRIFT_ROWS = 6


def print_monitoring_report(report: MonitoringReport) -> None:
    volumes = report["volumes"]
    decision_count = format_count(volumes["decisions"], "decision")
    terminal.print_line(f"{report['model']}, version {report['version']}: {decision_count}.")
    if report["findings"]:
        terminal.print_warnings("Findings", report["findings"])
    else:
        terminal.print_list("Findings", ["None."])
    terminal.print_warnings("Notes", report["notes"])
    if not volumes["decisions"]:
        return
    terminal.print_line()
    override_rate = format_percent(volumes["override_rate"])
    terminal.print_fields({**_format_rates(volumes), "Overridden": override_rate})
    _print_drift(report["drift"])
    _print_calibration(report["calibration"])
    _print_grades(report["grades"])
    for group_report in report["groups"]:
        _print_group_rates(group_report)


def print_evaluation(evaluation: Evaluation) -> None:
    lower, upper = map(format_decimal, evaluation["auc_interval"])
    cutoff = evaluation["at_threshold"]
    terminal.print_fields(
        {
            "Model": f"{evaluation['model']}, version {evaluation['version']}",
            "Loans": f"{evaluation['rows']:,}, of which {evaluation['bad_rows']:,} bad",
            "AUC": f"{format_decimal(evaluation['auc'])} (95% interval: {lower} to {upper})",
            "KS": format_decimal(evaluation["ks"]),
            "Calibration slope": format_decimal(evaluation["calibration_slope"]),
            "Threshold": format_decimal(cutoff["threshold"]),
            "Bad rate from it up": format_percent(cutoff["bad_rate"]),
            **_format_rates(evaluation["decisions"]),
        }
    )
    _print_drift(evaluation["drift"])
    for group_report in evaluation["groups"]:
        _print_group_rates(group_report)
    terminal.print_warnings("Warnings", evaluation["warnings"])


def _format_rates(rates: DecisionRates) -> dict[str, NumericText | None]:
    return {
        "Approved": format_percent(rates["approval_rate"]),
        "Referred": format_percent(rates["referral_rate"]),
        "Declined": format_percent(rates["decline_rate"]),
    }


def _print_drift(report: DriftReport) -> None:
    drifts = [("Score", report["score"]), *((item["feature"], item) for item in report["inputs"])]
    rows = [
        (label, format_decimal(drift["psi"]), "shifted" if drift["shifted"] else "")
        for index, (label, drift) in enumerate(drifts)
        if drift["psi"] is not None and (index < _MAX_DRIFT_ROWS or drift["shifted"])
    ]
    if rows:
        terminal.print_line()
        terminal.print_table(("Largest drift", "PSI", ""), rows)


def _print_calibration(report: CalibrationReport) -> None:
    if not report["loans"]:
        return
    bands: list[tuple[str, Calibration]] = [(band["label"], band) for band in report["bands"]]
    bands.append(("All", report))
    rows = [
        (
            label,
            NumericText(f"{band['loans']:,}"),
            format_percent(band["bad_rate"]),
            format_percent(band["predicted_bad_rate"]),
        )
        for label, band in bands
        if band["loans"]
    ]
    terminal.print_line()
    terminal.print_table(("Probability of good", "Loans", "Bad", "Predicted"), rows)
    if report["auc"] is not None:
        terminal.print_line(f"AUC on these loans: {format_decimal(report['auc'])}")


def _print_grades(grades: list[GradeStatistics]) -> None:
    rows = [
        (
            grade["grade"],
            NumericText(f"{grade['decisions']:,}"),
            format_percent(grade["approval_rate"]),
            NumericText(f"{grade['loans']:,}"),
            format_percent(grade["bad_rate"]),
            format_percent(grade["predicted_bad_rate"]),
        )
        for grade in grades
    ]
    if rows:
        terminal.print_line()
        terminal.print_table(("Grade", "Decisions", "Approved", "Loans", "Bad", "Predicted"), rows)


def _print_group_rates(report: GroupReport) -> None:
    rows = [
        (
            group["label"],
            NumericText(f"{group['decisions']:,}"),
            format_percent(group["approval_rate"]),
            format_decimal(group["impact_ratio"], precision=2),
        )
        for group in report["groups"]
    ]
    terminal.print_line()
    terminal.print_table((f"By {report['feature']}", "Decisions", "Approved", "Impact ratio"), rows)


def print_comparison(comparison: Comparison) -> None:
    replayed_count = format_count(comparison["replayed"], "applicant")
    terminal.print_line(
        f"Of {replayed_count} replayed, {comparison['moved']:,} would get another decision."
    )
    terminal.print_line()
    champion = _format_replay_statistics(comparison["current"])
    challenger = _format_replay_statistics(comparison["candidate"])
    rows = [(label, champion.get(label), challenger.get(label)) for label in champion | challenger]
    terminal.print_table(("", "Live", "Challenger"), rows)
    terminal.print_list(
        "Changed decisions",
        (
            f"From {change['current']} to {change['candidate']}: {change['applicants']:,}"
            for change in comparison["moves"]
        ),
    )
    skipped = comparison["skipped"]
    skipped_counts = {
        "Erased": skipped["erased"],
        "Missing input": skipped["lacking_input"],
        "Value rejected by either side": skipped["refused_value"],
    }
    terminal.print_list(
        "Not replayed", (f"{cause}: {count:,}" for cause, count in skipped_counts.items() if count)
    )
    terminal.print_warnings("Notes", comparison["notes"])


def _format_replay_statistics(statistics: ReplayStatistics) -> dict[str, object]:
    pricing = {f"Grade {item['grade']}": f"{item['decisions']:,}" for item in statistics["grades"]}
    if offers := statistics["offers"]:
        pricing["Amount approved"] = f"{offers['amount']:,.2f}"
        if offers["expected_loss"] is not None:
            pricing["Expected loss"] = f"{offers['expected_loss']:,.2f}"
        pricing["Counter-offers"] = f"{offers['counter_offers']:,}"
        pricing["Amount counter-offered"] = f"{offers['counter_offer_amount']:,.2f}"
    return {
        "Version": statistics["version"],
        "Policy": statistics["policy"] or NumericText("proposed"),
        "Threshold": format_decimal(statistics["threshold"]),
        **_format_rates(statistics),
        "Out-of-sample AUC": format_decimal(statistics["auc"]),
        "Bad rate of approvals": format_percent(statistics["approved_bad_rate"]),
        **{label: NumericText(text) for label, text in pricing.items()},
    }
