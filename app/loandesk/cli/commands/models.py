"""The inspect, train, models, activate, policy, monitor and compare commands."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

from loandesk.cli import options, terminal
from loandesk.cli.connection import open_client
from loandesk.cli.exit_codes import ExitCode
from loandesk.cli.views import models as views
from loandesk.cli.views.monitoring import print_comparison, print_monitoring_report
from loandesk.cli.views.policy_previews import print_policy_preview
from loandesk.cli.views.scorecards import print_characteristics, print_inspection
from loandesk.messages import Message
from loandesk.problems import InvalidInput, NotFound

_PANEL = "Models"
_SPEC_PANEL = "Training spec; these override --spec"

app = Typer()


def _build_spec_option(metavar: str, help_text: str) -> Any:
    return Option(metavar=metavar, help=help_text, rich_help_panel=_SPEC_PANEL)


_TargetOption = Annotated[str | None, _build_spec_option("COLUMN", "The outcome column.")]
_GoodOption = Annotated[
    list[str] | None, _build_spec_option("VALUE", "A good loan's target value. Repeatable.")
]
_BadOption = Annotated[
    list[str] | None, _build_spec_option("VALUE", "A bad loan's target value. Repeatable.")
]
_WeightOption = Annotated[
    str | None, _build_spec_option("COLUMN", "The column of sampling weights.")
]


@app.command("inspect", rich_help_panel=_PANEL)
def inspect_book(
    book: Annotated[Path, Argument(metavar="BOOK", help="The loan book.")],
    spec_path: Annotated[Path | None, Option("--spec", help="A training spec in JSON.")] = None,
    target: _TargetOption = None,
    good: _GoodOption = None,
    bad: _BadOption = None,
    weight: _WeightOption = None,
    date: Annotated[str | None, _build_spec_option("COLUMN", "The application date.")] = None,
    has_bins: Annotated[bool, Option("--bins", help="Show each input's bins too.")] = False,
    sheet: options.SheetOption = None,
    decimal: options.DecimalOption = None,
    header: options.HeaderOption = None,
    encoding: options.EncodingOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Show how a book would be read; with a target, also what each input predicts."""
    spec = options.read_json_object(spec_path) if spec_path else {}
    spec |= options.omit_none(target=target, good=good, bad=bad, weight=weight, date=date)
    if "target" not in spec:
        dependents = {"--good": good, "--bad": bad, "--weight": weight, "--date": date}
        options.reject_dependent_options("--target", {**dependents, "--bins": has_bins})
    spec |= options.build_file_options(sheet, decimal, header, encoding)
    with open_client() as client:
        inspection = client.inspect_book(book, spec or None)
    if as_json:
        return terminal.print_json(inspection)
    return print_inspection(inspection, has_bins=has_bins)


@app.command("train", rich_help_panel=_PANEL)
def train_model(
    model: options.ModelArgument,
    book: Annotated[
        Path | None, Argument(metavar="BOOK", help="The loan book. By default, the stored one.")
    ] = None,
    spec_path: Annotated[
        Path | None, Option("--spec", help="A training spec in JSON. By default, the stored one.")
    ] = None,
    target: _TargetOption = None,
    good: _GoodOption = None,
    bad: _BadOption = None,
    algorithm: Annotated[
        Literal["logistic", "c45"] | None,
        Option(help="With no --spec, logistic by default.", rich_help_panel=_SPEC_PANEL),
    ] = None,
    exclude: Annotated[
        list[str] | None, _build_spec_option("COLUMN", "One more column to exclude. Repeatable.")
    ] = None,
    weight: _WeightOption = None,
    shape: Annotated[
        Literal["curves", "linear", "scorecard"] | None,
        Option(help="A logistic model's shape.", rich_help_panel=_SPEC_PANEL),
    ] = None,
    multiclass: Annotated[
        bool,
        Option("--multiclass", help="Predict each target value too.", rich_help_panel=_SPEC_PANEL),
    ] = False,
    from_version: Annotated[
        int | None,
        Option(help="Use this version's book and spec. By default, the one last activated."),
    ] = None,
    include_outcomes: Annotated[
        bool, Option("--include-outcomes", help="Add recorded applicants who have outcomes.")
    ] = False,
    activate: Annotated[bool, Option("--activate", help="Activate the new version.")] = False,
    accept_new_inputs: options.AcceptNewInputsFlag = False,
    note: options.NoteOption = None,
    idempotency_key: Annotated[
        str | None, Option(help="A repeat with the same key waits for the original job.")
    ] = None,
    sheet: options.SheetOption = None,
    decimal: options.DecimalOption = None,
    header: options.HeaderOption = None,
    encoding: options.EncodingOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Train a new version from a loan book. Ctrl-C cancels the job."""
    overrides = options.omit_none(
        target=target, good=good, bad=bad, algorithm=algorithm, exclude=exclude, weight=weight
    )
    overrides |= options.build_file_options(sheet, decimal, header, encoding)
    overrides |= options.omit_none(shape=shape, multiclass=multiclass or None)
    spec = _build_spec(spec_path, overrides)
    if spec and shape:
        spec["options"] = {**(spec.get("options") or {}), "shape": spec.pop("shape")}
    with open_client() as client, terminal.show_progress() as progress:
        job_id = client.start_training(
            model,
            book,
            spec,
            progress=progress,
            from_version=from_version,
            include_outcomes=include_outcomes,
            activate=activate,
            accept_new_inputs=accept_new_inputs,
            note=note,
            idempotency_key=idempotency_key,
        )
        try:
            version = client.wait_for_training(job_id, progress=progress)
        except KeyboardInterrupt:
            client.cancel_training(job_id)
            terminal.print_notice(Message("training_job_cancelled"))
            raise
    if as_json:
        return terminal.print_json(version)
    return views.print_training_result(version, is_activated=activate)


def _build_spec(path: Path | None, overrides: dict[str, Any]) -> dict[str, Any] | None:
    """Return the spec in `path` with `overrides` applied, or None to reuse the stored spec."""
    if path:
        spec = options.read_json_object(path)
        # Replacing the list would make features of the columns that the spec excludes.
        if "exclude" in overrides and isinstance(spec.get("exclude"), list):
            added_names = [name for name in overrides["exclude"] if name not in spec["exclude"]]
            return spec | overrides | {"exclude": spec["exclude"] + added_names}
        return spec | overrides
    if not overrides:
        return None
    if not overrides.keys() >= {"target", "good"}:
        raise InvalidInput(Message("spec_options_incomplete", option=f"--{next(iter(overrides))}"))
    return {"algorithm": "logistic", **overrides}


@app.command("models", rich_help_panel=_PANEL)
def show_models(
    model: Annotated[str | None, Argument(metavar="MODEL", help="Show its inputs.")] = None,
    version: Annotated[int | None, Argument(metavar="VERSION", help="Show its report.")] = None,
    history: Annotated[bool, Option("--history", help="List the model's versions.")] = False,
    characteristics: Annotated[
        bool, Option("--characteristics", help="Show a version's bins and information values.")
    ] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """List the models; or show a model's inputs, its versions, or a version's report."""
    with open_client() as client:
        if version is None:
            options.reject_dependent_options("VERSION", {"--characteristics": characteristics})
        if model is None:
            options.reject_dependent_options("MODEL", {"--history": history})
            summaries = list(client.models())
            return terminal.print_json(summaries) if as_json else views.print_model_list(summaries)
        if version is not None:
            options.reject_conflicting_options("VERSION", {"--history": history})
            report = client.version(model, version)
            if characteristics and not as_json:
                return print_characteristics(report.get("characteristics", []), has_bins=True)
            return terminal.print_json(report) if as_json else views.print_training_report(report)
        summary = client.model(model)
        if not history:
            return terminal.print_json(summary) if as_json else views.print_model_inputs(summary)
        versions = list(client.versions(model))
        if as_json:
            return terminal.print_json(versions)
        return views.print_version_list(versions, summary["version"])


@app.command("activate", rich_help_panel=_PANEL)
def activate_version(
    model: options.ModelArgument,
    version: Annotated[
        int | None, Argument(metavar="VERSION", help="An older version rolls back.")
    ] = None,
    policy: Annotated[int | None, Option(help="The number of a policy to activate.")] = None,
    note: options.NoteOption = None,
    accept_new_inputs: options.AcceptNewInputsFlag = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Activate a version or a numbered policy immediately."""
    if version is None and policy is None:
        raise InvalidInput(Message("activate_arguments_missing"))
    with open_client() as client:
        release = client.activate(
            model, version, policy=policy, accept_new_inputs=accept_new_inputs, note=note
        )
    return terminal.print_json(release) if as_json else views.print_release(release)


@app.command("retire", rich_help_panel=_PANEL)
def retire_model(model: options.ModelArgument, as_json: options.JsonFlag = False) -> None:
    """Stop scoring with a model. Its history is kept, and `activate` makes it live again."""
    with open_client() as client:
        retirement = client.retire_model(model)
    if as_json:
        return terminal.print_json(retirement)
    return terminal.print_line(f"Retired version {retirement['retired_version']} of {model}.")


@app.command("policy", rich_help_panel=_PANEL)
def manage_policy(
    model: options.ModelArgument,
    threshold: Annotated[float | None, Option(help="The minimum probability to approve.")] = None,
    threshold_points: Annotated[int | None, Option(help="The minimum points to approve.")] = None,
    refer_from: Annotated[float | None, Option(help="The minimum probability to refer.")] = None,
    no_refer_band: Annotated[bool, Option("--no-refer-band", help="Unset --refer-from.")] = False,
    replace: Annotated[
        Path | None, Option(help="A complete policy in JSON. Omitted keys are dropped.")
    ] = None,
    amend: Annotated[
        Path | None, Option(help="Policy keys in JSON, such as grades. Omitted keys are kept.")
    ] = None,
    based_on: Annotated[
        int | None, Option(help="Fail unless this policy, which you edited, is still in force.")
    ] = None,
    history: Annotated[bool, Option("--history", help="List every policy.")] = False,
    accept_new_inputs: options.AcceptNewInputsFlag = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Show the policy in force, or change it. Unspecified settings are kept."""
    changes = options.omit_none(
        threshold=threshold, threshold_points=threshold_points, refer_from=refer_from
    )
    if no_refer_band:
        options.reject_conflicting_options("--no-refer-band", {"--refer-from": refer_from})
        changes["refer_from"] = None
    with open_client() as client:
        if history:
            change_options = {
                "--threshold": threshold,
                "--threshold-points": threshold_points,
                "--refer-from": refer_from,
                "--no-refer-band": no_refer_band,
                "--replace": replace,
                "--amend": amend,
                "--based-on": based_on,
            }
            options.reject_conflicting_options("--history", change_options)
            policies = list(client.policies(model))
            return terminal.print_json(policies) if as_json else views.print_policy_list(policies)
        if replace:
            options.reject_conflicting_options("--replace", {"--amend": amend})
        if path := replace or amend:
            changes = options.read_json_object(path) | changes
        if path or changes:
            set_policy = client.replace_policy if replace else client.amend_policy
            release = set_policy(
                model, changes, based_on=based_on, accept_new_inputs=accept_new_inputs
            )
        elif policy := client.policy(model):
            return terminal.print_json(policy) if as_json else views.print_policy(policy)
        else:
            raise NotFound(Message("no_policy_to_show", model=model))
        if as_json:
            return terminal.print_json(release)
        views.print_release(release)
        return views.print_rules(
            next(item for item in client.policies(model) if item["policy"] == release["policy"])
        )


@app.command("preview", rich_help_panel=_PANEL)
def preview_policy(
    model: options.ModelArgument,
    version: Annotated[int | None, Option(help="By default, the live or latest version.")] = None,
    amend: Annotated[Path | None, Option(help="Changes to the policy, in JSON.")] = None,
    margin: Annotated[
        float | None, Option(help="The profit on a good loan, as a fraction of its amount.")
    ] = None,
    loss_given_default: Annotated[
        float | None, Option(help="The loss on a bad loan, as a fraction of its amount.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Show a policy's cut-offs, their profit, and how often each rule fires."""
    changes = options.read_json_object(amend) if amend else None
    with open_client() as client:
        preview = client.preview_policy(
            model, changes, version=version, margin=margin, loss_given_default=loss_given_default
        )
    terminal.print_json(preview) if as_json else print_policy_preview(preview)


@app.command("monitor", rich_help_panel=_PANEL)
def monitor_model(
    model: options.ModelArgument,
    version: Annotated[int | None, Option(help="By default, the live version.")] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    check: Annotated[bool, Option("--check", help="Exit with 1 if there is a finding.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Report findings, drift, calibration and group rates."""
    with open_client() as client, terminal.show_progress():
        report = client.monitoring(model, version=version, since=since, until=until)
    terminal.print_json(report) if as_json else print_monitoring_report(report)
    if check and report["findings"]:
        raise Exit(ExitCode.COMPLETED_WITH_ERRORS)


@app.command("compare", rich_help_panel=_PANEL)
def compare_versions(
    model: options.ModelArgument,
    version: Annotated[
        int | None, Argument(metavar="VERSION", help="By default, the live version.")
    ] = None,
    policy: Annotated[int | None, Option(help="The number of the challenger policy.")] = None,
    policy_file: Annotated[Path | None, Option(help="A challenger policy in JSON.")] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    limit: Annotated[int | None, Option(help="The number of latest decisions to replay.")] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Replay recorded applicants through another version or policy."""
    if policy_file:
        options.reject_conflicting_options("--policy-file", {"--policy": policy})
    elif version is None and policy is None:
        raise InvalidInput(Message("compare_arguments_missing"))
    challenger_policy = options.read_json_object(policy_file) if policy_file else policy
    with open_client() as client, terminal.show_progress():
        comparison = client.compare(
            model, version=version, policy=challenger_policy, limit=limit, since=since, until=until
        )
    terminal.print_json(comparison) if as_json else print_comparison(comparison)
