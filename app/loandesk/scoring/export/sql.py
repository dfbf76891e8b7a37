"""A formula as one SELECT statement."""

import textwrap
from collections.abc import Sequence

from sqlglot import ErrorLevel, exp
from sqlglot.errors import UnsupportedError

from loandesk.inputs.columns import Column
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.export.features import build_feature_values
from loandesk.scoring.export.formula import (
    build_binary,
    build_logistic,
    build_points,
    build_rounded,
)
from loandesk.scoring.export.kinds import ExportedModel, check_size
from loandesk.scoring.export.notice import POLICY_NOTICE

_SOURCE_ALIAS = "source"
_SCORED_ALIAS = "scored"
# A derived input is repeated wherever it is used.
_MAX_VALUE_NODES = 5000
_MAX_STATEMENT_NODES = 2_000_000


def write_sql(model: ExportedModel, dialect: str, table: str) -> bytes:
    """Return a query for the columns of `table`, a dotted name, with `probability` and `points`."""

    def get_field(column: Column) -> exp.Expr:
        # Qualified, because SQLite reads an unknown quoted name as a string.
        field = exp.column(exp.to_identifier(column.name, quoted=True), _SOURCE_ALIAS)
        if dialect == "sqlite" and column.type != "category":
            # Its CSV import stores a blank as '', which would be cast to 0.
            return exp.Nullif(this=field, expression=exp.Literal.string(""))
        return field

    def define_value(_: Column, value: exp.Expr) -> exp.Expr:
        check_size(value.walk(), _MAX_VALUE_NODES)
        return value

    formula = model.build_formula(
        build_feature_values(model.columns, model.feature_names, get_field, define_value)
    )
    total = formula.build_total()
    check_size(total.walk(), _MAX_STATEMENT_NODES)
    source = _build_table(table.split("."))
    if formula.unit == "points":
        scale = model.scale
        log_odds = build_binary(
            exp.Div, build_binary(exp.Sub, total, model.even_odds_points), scale.per_log_odds
        )
        probability, points = build_logistic(log_odds), build_rounded(total)
        query = _select_from(source, _SOURCE_ALIAS, probability=probability, points=points)
    else:
        probability = build_logistic(total) if formula.unit == "log_odds" else total
        scored = _select_from(source, _SOURCE_ALIAS, probability=probability)
        points = build_rounded(build_points(exp.column("probability", _SCORED_ALIAS), model.scale))
        query = _select_from(exp.Subquery(this=scored), _SCORED_ALIAS, points=points)
    try:
        statement = query.sql(
            dialect, pretty=True, max_text_width=160, unsupported_level=ErrorLevel.IMMEDIATE
        )
    except UnsupportedError:
        raise InvalidInput(Message("export_dialect_unsupported", dialect=dialect)) from None
    comment = [f"-- {line}" for line in textwrap.wrap(f"{model.title}. {POLICY_NOTICE}", 96)]
    return "\n".join([*comment, statement, ""]).encode()


def _build_table(parts: Sequence[str]) -> exp.Table:
    identifiers = [exp.to_identifier(part, quoted=True) for part in reversed(parts)]
    return exp.Table(**dict(zip(("this", "db", "catalog"), identifiers, strict=False)))


def _select_from(source: exp.Expr, alias: str, **outputs: exp.Expr) -> exp.Select:
    source.set("alias", exp.TableAlias(this=exp.to_identifier(alias)))
    expressions: list[exp.Expr] = [exp.Column(this=exp.Star(), table=exp.to_identifier(alias))]
    for name, value in outputs.items():
        value = exp.cast(value, "bigint" if name == "points" else "double", copy=False)
        expressions.append(exp.Alias(this=value, alias=exp.to_identifier(name)))
    return exp.Select(expressions=expressions).from_(source, copy=False)
