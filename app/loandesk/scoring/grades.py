"""`GradeTable`: the grade of a probability, its limit on the amount, and the price of a loan."""

from collections.abc import Sequence

import numpy as np

from loandesk.columnar import IndexArray, Mask
from loandesk.inputs.columns import Column
from loandesk.inputs.expressions.expression import Expression, FieldColumns
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.decisions import Offer
from loandesk.scoring.policy import Policy
from loandesk.scoring.policy_binding import PolicyBinder
from loandesk.scoring.scorer import Vector

# The grade index of a probability below every grade.
NO_GRADE = -1
_LOSS_DECIMALS = 6


class GradeTable:
    """A policy's grades, indexed from the worst, and its offer terms."""

    def __init__(self, policy: Policy, binder: PolicyBinder) -> None:
        grades = sorted(enumerate(policy.grades), key=lambda item: item[1].min_probability)
        self._min_probabilities = np.array([grade.min_probability for _, grade in grades])
        # The last item of each is at the index NO_GRADE.
        self.names = [*(grade.name for _, grade in grades), None]
        self._rates = [*(grade.rate for _, grade in grades), None]
        self._loss_given_default = policy.offer.loss_given_default if policy.offer else None

        self.amount_column: Column | None = None
        self.columns: list[Column] = []
        self._limits: dict[int, tuple[Expression, list[Column]]] = {}
        if policy.offer:
            path = "offer.amount_field"
            self.amount_column = binder.bind_field(policy.offer.amount_field, "number", path)
            if self.amount_column.type != "number":
                message = Message("amount_field_not_numeric", field=self.amount_column.name)
                raise InvalidInput.for_field(path, message)
            if self.amount_column.expression:
                message = Message("amount_field_derived", field=self.amount_column.name)
                raise InvalidInput.for_field(path, message)
            self.columns.append(self.amount_column)
        for index, (position, grade) in enumerate(grades):
            if grade.max_amount is not None:
                path = f"grades.{position}.max_amount"
                self._limits[index] = binder.bind_expression(str(grade.max_amount), "number", path)
                self.columns += self._limits[index][1]

    def assign_grades(self, probabilities: Vector) -> IndexArray:
        """Return the grade index of each of `probabilities`."""
        return self._min_probabilities.searchsorted(probabilities, "right") + NO_GRADE

    def check_limits(
        self, fields: FieldColumns, grade_indices: IndexArray
    ) -> tuple[Mask, list[tuple[Mask, Sequence[Column]]]]:
        """Return a mask of the rows over their limit, and masks of those that cannot be checked.

        Each of the latter comes with the columns that its check reads.
        """
        if not (amount_column := self.amount_column):
            return np.zeros(len(grade_indices), np.bool_), []
        amounts = np.asarray(fields[amount_column.name])
        is_valid = amounts > 0
        for code in amount_column.special:
            is_valid &= amounts != code
        limits = np.full(len(amounts), np.inf)
        for grade in self._limits.keys() & grade_indices.tolist():
            grade_limits = self._limits[grade][0].evaluate(fields, len(amounts))
            np.copyto(limits, grade_limits, where=grade_indices == grade)
        unchecked: list[tuple[Mask, Sequence[Column]]] = [(~is_valid, [amount_column])]
        if np.count_nonzero(has_no_limit := is_valid & np.isnan(limits)):
            unchecked += [
                (has_no_limit & (grade_indices == grade), columns or [amount_column])
                for grade, (_, columns) in self._limits.items()
            ]
        return is_valid & (amounts > limits), unchecked

    def build_offer(self, amount: float, probability: float, grade_index: int) -> Offer:
        expected_loss = None
        if self._loss_given_default is not None:
            loss = (1 - probability) * self._loss_given_default * amount
            expected_loss = round(loss, _LOSS_DECIMALS)
        return {"amount": amount, "rate": self._rates[grade_index], "expected_loss": expected_loss}
