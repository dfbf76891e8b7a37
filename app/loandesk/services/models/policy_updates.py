"""`PolicyUpdate`: a change to a policy, in which an absent key keeps its value."""

from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from loandesk.base_models import StrictModel
from loandesk.messages import Message, MessageError
from loandesk.problems import InvalidInput
from loandesk.scoring.policy import (
    FieldBoundsByName,
    Grades,
    OfferTerms,
    PointsScale,
    Policy,
    PolicyRevision,
    Probability,
    Rules,
)

_TERM_KEYS = Policy.model_fields.keys() - {"revision"}
_POINTS_KEYS = {"threshold_points": "threshold", "refer_from_points": "refer_from"}
_Points = Annotated[int, Field(ge=-(10**9), le=10**9)]


class PolicyUpdate(StrictModel):
    """An absent key keeps the value in force, and null removes it."""

    threshold: Probability | None = None
    refer_from: Probability | None = None
    threshold_points: _Points | None = Field(
        None, description="Sets `threshold` so that these points and more approve."
    )
    refer_from_points: _Points | None = Field(None, description="Likewise sets `refer_from`.")
    rules: Rules | None = None
    fields: FieldBoundsByName | None = None
    grades: Grades | None = None
    offer: OfferTerms | None = None
    points: PointsScale | None = None
    revision: PolicyRevision | None = None
    based_on: int | None = Field(
        None, ge=0, description="The number of the policy that was edited; 0 if none is in force."
    )
    accept_new_inputs: bool = False

    @model_validator(mode="after")
    def _check_points_keys(self) -> Self:
        for points_key, key in _POINTS_KEYS.items():
            if getattr(self, points_key) is not None and key in self.model_fields_set:
                raise MessageError(Message("policy_keys_conflict", key=key, points_key=points_key))
        return self

    def apply_to(self, base: Policy | None, card_scale: PointsScale | None = None) -> Policy:
        """Return `base` with this update, in the current revision, or raise `InvalidInput`.

        Points are converted on `card_scale`, or else on the resulting policy's scale.
        """
        terms = {key: getattr(base, key) for key in _TERM_KEYS} if base else {}
        terms |= {key: getattr(self, key) for key in _TERM_KEYS & self.model_fields_set}
        if base and self.points:
            changes = self.points.model_dump(exclude_unset=True)
            terms["points"] = base.points.model_copy(update=changes)
        scale = card_scale or terms.get("points") or PointsScale()
        converted = {
            key: scale.compute_min_probability(points)
            for points_key, key in _POINTS_KEYS.items()
            if (points := getattr(self, points_key)) is not None
        }
        terms |= converted
        is_empty = not converted and _TERM_KEYS.isdisjoint(self.model_fields_set)
        if terms.get("threshold") is None or is_empty:
            raise InvalidInput.for_field("threshold", Message("value_required"))
        try:
            return Policy.model_validate({k: v for k, v in terms.items() if v is not None})
        except ValidationError as error:
            # Each key is already valid, so only the checks across keys can fail.
            cause: MessageError = error.errors()[0]["ctx"]["error"]
            raise InvalidInput.for_field("body", cause.message) from None
