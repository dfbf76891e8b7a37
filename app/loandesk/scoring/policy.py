"""A lender's policy: the cut-offs, rules, grades, offer terms and points scale."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from loandesk.base_models import StrictModel
from loandesk.columnar import DictionaryColumn
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Language, Message, MessageError
from loandesk.schemas.common import Decision
from loandesk.scoring.scorer import PROBABILITY_DECIMALS, Vector

type Operand = bool | float | Annotated[str, Field(max_length=200)]

# Stored with each policy, whose decisions must never change. Under revision 1, a referring or
# unchecked rule overrides a decline by score, and the fields of rules have no range.
POLICY_REVISION = 2
DECISION_LABELS: tuple[Decision, ...] = get_args(Decision.__value__)
APPROVE, REFER, DECLINE = range(3)
ORDERING_OPERATORS = ("<", "<=", ">", ">=")
_MAX_SAFE_INTEGER = 2**53 - 1

Probability = Annotated[float, Field(ge=0, le=1)]
PolicyRevision = Annotated[int, Field(ge=POLICY_REVISION, le=POLICY_REVISION)]
_FieldName = Annotated[str, Field(min_length=1, max_length=200)]


def _is_none(value: object) -> bool:
    return value is None


class Rule(StrictModel):
    """A condition that declines or refers: `when`, or else `field`, `operator` and `value`."""

    when: str | None = Field(None, exclude_if=_is_none, description="A boolean expression.")
    field: _FieldName | None = Field(None, exclude_if=_is_none)
    operator: Literal["<", "<=", ">", ">=", "==", "!=", "in", "not in"] | None = Field(
        None, exclude_if=_is_none
    )
    value: Operand | list[Operand] | None = Field(None, exclude_if=_is_none)
    decision: Literal["decline", "refer"]
    code: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$", description="The stable reason code.")
    text: dict[Language, Annotated[str, Field(min_length=1, max_length=500)]] = Field(
        default_factory=dict, description="The reason's text, by language."
    )
    overrides_decline: bool = Field(
        False,
        exclude_if=lambda value: not value,
        description="Whether this referring rule also refers an applicant whom the score declines.",
    )

    @property
    def operands(self) -> list[Operand]:
        if self.value is None:
            return []
        return self.value if isinstance(self.value, list) else [self.value]

    @model_validator(mode="after")
    def _validate_form(self) -> Self:
        if any((part is None) == (self.when is None) for part in self._comparison_parts):
            raise MessageError(Message("rule_condition_invalid"))
        if self.overrides_decline and self.decision == "decline":
            raise MessageError(Message("overrides_decline_requires_refer"))
        return self

    @property
    def _comparison_parts(self) -> tuple[object, ...]:
        return self.field, self.operator, self.value

    @model_validator(mode="after")
    def _validate_value_for_operator(self) -> Self:
        if self.operator in ("in", "not in"):
            if not isinstance(self.value, list) or not self.value:
                raise MessageError(Message("rule_operator_requires_list", operator=self.operator))
        elif isinstance(self.value, list):
            raise MessageError(Message("rule_operator_requires_scalar", operator=self.operator))
        if self.operator in ORDERING_OPERATORS:
            if not isinstance(self.value, float):
                raise MessageError(Message("rule_operator_requires_number", operator=self.operator))
        elif any(
            isinstance(operand, float) and abs(operand) > _MAX_SAFE_INTEGER
            for operand in self.operands
        ):
            raise MessageError(Message("rule_number_loses_precision"))
        return self


class PointsScale(StrictModel):
    """`base` points correspond to good-to-bad odds of `odds`; `double` more points double them."""

    base: float = Field(600, ge=-1e6, le=1e6)
    odds: float = Field(50, ge=1e-6, le=1e6)
    double: float = Field(20, gt=0, le=1e6)

    @property
    def per_log_odds(self) -> float:
        """The scaling factor: points per unit of log-odds."""
        return self.double / math.log(2)

    def compute_min_probability(self, points: int) -> float:
        """Return the least probability, as scorers round it, that has at least `points`."""
        log_odds = (points - 0.5 - self.base) / self.per_log_odds + math.log(self.odds)
        unit_count = 10.0**PROBABILITY_DECIMALS
        return math.ceil(unit_count * (1 + math.tanh(log_odds / 2)) / 2) / unit_count

    def compute_points(self, probabilities: Sequence[float] | Vector) -> NDArray[np.int64]:
        # 0 and 1 have infinite log-odds, so they are clipped to the nearest rounded probability.
        margin = 10.0**-PROBABILITY_DECIMALS
        clipped = np.minimum(np.maximum(probabilities, margin), 1.0 - margin)
        log_odds = np.log(clipped / (1.0 - clipped) / self.odds)
        points: NDArray[np.int64] = np.rint(self.base + self.per_log_odds * log_odds).astype(int)
        return points


class FieldBounds(StrictModel):
    """The plausible values of a number. An applicant outside them is not approved."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise MessageError(Message("field_bounds_reversed", min=self.min, max=self.max))
        return self


class Grade(StrictModel, serialize_by_alias=True):
    """The probabilities from `from` up to the next grade's."""

    # `store.rollups` reads a name as JSON without escaping it.
    name: str = Field(pattern=r"^[\w+-]([\w .+-]{0,30}[\w.+-])?$")
    min_probability: Probability = Field(alias="from")
    rate: float | None = Field(None, ge=0, description="The annual rate, as a fraction.")
    max_amount: Annotated[float, Field(ge=0)] | str | None = Field(
        None, description="A number or an expression. A larger amount is declined."
    )


class OfferTerms(StrictModel):
    amount_field: _FieldName = Field(description="The input that holds the requested amount.")
    min_amount: float = Field(0, ge=0, description="The smallest counter-offer.")
    step: float = Field(1, ge=1e-6, description="A counter-offer is a multiple of this.")
    loss_given_default: Probability | None = None


Rules = Annotated[list[Rule], Field(max_length=200)]
FieldBoundsByName = Annotated[dict[_FieldName, FieldBounds], Field(max_length=200)]
Grades = Annotated[list[Grade], Field(max_length=50)]


class Policy(StrictModel):
    threshold: Probability = Field(description="The minimum probability for approval.")
    refer_from: Probability | None = Field(
        None,
        description="A probability from this value up to the threshold is referred for review.",
    )
    rules: Rules = Field(default_factory=list)
    fields: FieldBoundsByName = Field(default_factory=dict)
    grades: Grades = Field(default_factory=list)
    offer: OfferTerms | None = None
    points: PointsScale = PointsScale()
    revision: PolicyRevision = POLICY_REVISION

    @classmethod
    def from_stored_terms(cls, terms: Mapping[str, Any]) -> Policy:
        """Return the policy that was stored as `terms`. Revision 1 has no `revision` key."""
        policy = cls.model_validate({**terms, "revision": POLICY_REVISION})
        return policy.model_copy(update={"revision": terms.get("revision", 1)})

    def get_bounds(self, name: str) -> FieldBounds | None:
        """Return the item of `fields` for the field `name`, in any spelling."""
        key = normalize_key(name)
        return next((v for other, v in self.fields.items() if normalize_key(other) == key), None)

    @model_validator(mode="after")
    def _validate_grades(self) -> Self:
        names = {normalize_key(grade.name) for grade in self.grades}
        lower_bounds = {grade.min_probability for grade in self.grades}
        if not len(names) == len(lower_bounds) == len(self.grades):
            raise MessageError(Message("grades_not_distinct"))
        if min(lower_bounds, default=0) > self.threshold:
            raise MessageError(Message("approval_without_grade", threshold=self.threshold))
        if not self.offer and any(grade.max_amount is not None for grade in self.grades):
            raise MessageError(Message("max_amount_requires_offer"))
        return self

    @model_validator(mode="after")
    def _validate_referral_band(self) -> Self:
        if self.refer_from is not None and self.refer_from > self.threshold:
            raise MessageError(
                Message(
                    "refer_from_above_threshold",
                    refer_from=self.refer_from,
                    threshold=self.threshold,
                )
            )
        return self

    def decide_by_score(
        self, probabilities: Sequence[float] | Vector, threshold: float
    ) -> DictionaryColumn[Decision]:
        """Return the decision per probability at `threshold`, before any rule is applied."""
        refer_from = threshold if self.refer_from is None else min(self.refer_from, threshold)
        codes = DECLINE - np.array((refer_from, threshold)).searchsorted(probabilities, "right")
        return DictionaryColumn(DECISION_LABELS, codes)

    @classmethod
    def create_default(cls, good_share: float) -> Policy:
        """Return a policy whose threshold is the training data's `good_share`, and at least 0.5."""
        # A fixed 0.5 would approve nearly every applicant if the default rate is low.
        return cls(threshold=max(0.5, round(good_share, PROBABILITY_DECIMALS)))
