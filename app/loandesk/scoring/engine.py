"""`DecisionEngine`: apply one model version and one policy to applicants."""

from collections.abc import Sequence
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from loandesk.columnar import ConstantColumn, DictionaryColumn, IndexArray, Mask, pack_numbers
from loandesk.inputs.columns import Column, Matrix, Row
from loandesk.inputs.derived import DerivedInputs
from loandesk.inputs.encoding import FeatureEncoder, extract_fields, take_fields
from loandesk.inputs.expressions.expression import FieldColumns
from loandesk.messages import Language
from loandesk.schemas.common import ApiWarning, Decision
from loandesk.schemas.decisions import CounterOffer, Offer, Reason
from loandesk.scoring.bound_policy import BoundPolicy
from loandesk.scoring.candidate_amounts import MAX_CANDIDATES, list_candidate_amounts
from loandesk.scoring.extrapolation import ExtrapolationGuard
from loandesk.scoring.findings import Finding, FindingKind
from loandesk.scoring.out_of_distribution import OutOfDistributionDetector
from loandesk.scoring.outcome_classes import ClassPredictor
from loandesk.scoring.policy import APPROVE, DECLINE, REFER, Policy
from loandesk.scoring.reason_columns import ReasonColumnBuilder
from loandesk.scoring.scorecard.scorer import ScorecardScorer
from loandesk.scoring.scorer import Scorer, Vector

# Recorded with each decision. Increment it when the selection of reasons or warnings changes.
# Revision 2 also refers an applicant whose features are all missing.
EXPLANATION_REVISION = 2
# Bounds the memory of a search for counter-offers.
_MAX_CANDIDATE_CELLS = 1_000_000


class DecisionResults(NamedTuple):
    """The fields of `DecisionResult` as columns, with one item per applicant.

    Applicants share reasons, warnings and lists of them, so callers must not mutate them.
    """

    decision: Sequence[Decision]
    probability: Sequence[float]
    points: Sequence[int]
    reasons: Sequence[list[Reason]]
    warnings: Sequence[list[ApiWarning]]
    # An item is None where the field is absent from the result.
    grade: Sequence[str | None]
    offer: Sequence[Offer | None]
    counter_offer: Sequence[CounterOffer | None]
    class_probabilities: Sequence[dict[str, float] | None]
    predicted_class: Sequence[str | None]


class Assessment(NamedTuple):
    """Decisions for a batch of applicants, without rendered reasons."""

    fields: FieldColumns
    values: Matrix
    decisions: DictionaryColumn[Decision]
    probabilities: Vector
    # Indices into `GradeTable.names`.
    grade_indices: IndexArray
    findings: list[Finding]
    # True for each row whose score is invalid, because a value is out of distribution.
    is_unscorable: Mask
    # Has the shape of `values`. See `OutOfDistributionDetector.classify_values`.
    out_of_range: Mask


class DecisionEngine:
    """Computes the decisions of every route, so that all routes return identical results."""

    def __init__(
        self,
        columns: Sequence[Column],
        features: Sequence[Column],
        scorer: Scorer,
        training_row_count: int,
        policy: Policy,
        guard: ExtrapolationGuard | None = None,
        class_predictor: ClassPredictor | None = None,
    ) -> None:
        self.features = features
        self.scorer = scorer
        self.policy = policy
        self.bound_policy = BoundPolicy(policy, columns, features)
        self.encoder = FeatureEncoder(features, columns)
        read_columns = [*features, *self.bound_policy.columns]
        self.derived_inputs = DerivedInputs(columns, (column.name for column in read_columns))
        # The required fields of an applicant: the raw features, then the other raw fields.
        self.inputs = self.derived_inputs.list_raw_columns(read_columns)
        # The optional fields that are not scored, but are range-checked if they are sent.
        self.unscored_columns = guard.unscored_columns if guard else ()
        self._detector = OutOfDistributionDetector(features)
        self._guard = guard
        self._class_predictor = class_predictor
        self._reason_builder = ReasonColumnBuilder(
            features, scorer, self._detector, training_row_count
        )

        # A counter-offer encodes again the features that depend on the amount.
        amount_column = self.bound_policy.grades.amount_column
        self._amount_features = [
            index
            for index, column in enumerate(features)
            if amount_column and amount_column.name in (column.name, *column.sources)
        ]
        amount_features = [features[index] for index in self._amount_features]
        self._amount_encoder = FeatureEncoder(amount_features, columns)
        field_columns = [
            *self.bound_policy.derived_inputs.list_raw_columns(self.bound_policy.columns),
            *self._amount_encoder.derived_inputs.sources,
        ]
        self._number_names = {column.name for column in field_columns if column.type == "number"}
        # The fields that are read as they are, and not from an applicant's encoded values.
        self.field_names = list({c.name: None for c in (*field_columns, *self.unscored_columns)})

    def decide_rows(
        self,
        rows: Sequence[Row],
        values: Matrix,
        threshold: float,
        language: Language,
        revision: int = EXPLANATION_REVISION,
    ) -> DecisionResults:
        """Like `decide_fields`, for applicants given as `rows`."""
        fields = extract_fields(rows, self.field_names)
        return self.decide_fields(fields, values, threshold, language, revision)

    def decide_fields(
        self,
        fields: FieldColumns,
        values: Matrix,
        threshold: float,
        language: Language,
        revision: int = EXPLANATION_REVISION,
    ) -> DecisionResults:
        """Return the results for the encoded `values`, with text in `language`.

        `fields` holds the same applicants, and needs only `field_names`.
        `revision` is that of a decision being replayed.
        """
        assessment = self._assess_fields(fields, values, None, threshold, revision)
        probabilities, absent = assessment.probabilities, ConstantColumn(None, len(values))
        # An invalid score yields no reasons.
        is_adverse = (probabilities < threshold) & ~assessment.is_unscorable
        if isinstance(self.scorer, ScorecardScorer):
            points = self.scorer.compute_points(values)
        else:
            points = self.policy.points.compute_points(probabilities)
        grade_names, predictor = self.bound_policy.grades.names, self._class_predictor
        return DecisionResults(
            assessment.decisions,
            pack_numbers(probabilities),
            pack_numbers(points),
            self._reason_builder.build_reasons(
                values, is_adverse, assessment.findings, threshold, language
            ),
            self._reason_builder.build_warnings(assessment.out_of_range, language),
            DictionaryColumn(grade_names, assessment.grade_indices) if grade_names[0] else absent,
            self.build_offers(assessment) if self.policy.offer else absent,
            self.find_counter_offers(assessment, threshold) if self.policy.offer else absent,
            *(predictor.predict_classes(values, probabilities) if predictor else (absent, absent)),
        )

    def build_offers(self, assessment: Assessment) -> list[Offer | None]:
        """Return the offer of each approval in `assessment`, and None for every other row."""
        offers: list[Offer | None] = [None] * len(assessment.values)
        if not (column := self.bound_policy.grades.amount_column):
            return offers
        rows = (assessment.decisions.codes == APPROVE).nonzero()[0]
        for index, amount, probability, grade_index in zip(
            rows.tolist(),
            np.asarray(assessment.fields[column.name])[rows].tolist(),
            assessment.probabilities[rows].tolist(),
            assessment.grade_indices[rows].tolist(),
            strict=True,
        ):
            offers[index] = self.bound_policy.grades.build_offer(amount, probability, grade_index)
        return offers

    def find_counter_offers(
        self, assessment: Assessment, threshold: float
    ) -> list[CounterOffer | None]:
        """Return for each decline in `assessment` its largest candidate amount that is approved."""
        counter_offers: list[CounterOffer | None] = [None] * len(assessment.values)
        terms, grades = self.policy.offer, self.bound_policy.grades
        if not (terms and (column := grades.amount_column)):
            return counter_offers
        requested = np.asarray(assessment.fields[column.name])
        is_eligible = (assessment.decisions.codes == DECLINE) & (requested > 0)
        for code in column.special:
            is_eligible &= requested != code
        chunk_size = _MAX_CANDIDATE_CELLS // (MAX_CANDIDATES * len(self.inputs)) + 1
        for chunk in batched(is_eligible.nonzero()[0].tolist(), chunk_size, strict=False):
            amount_lists = [
                list_candidate_amounts(amount, terms.min_amount, terms.step)
                for amount in requested.take(chunk).tolist()
            ]
            rows = np.array(chunk).repeat(list(map(len, amount_lists)))
            amounts = np.fromiter(chain.from_iterable(amount_lists), np.float64, len(rows))
            for index, amount, probability, grade in self._find_largest_approvals(
                assessment, column, rows, amounts, threshold
            ):
                counter_offers[index] = {
                    **grades.build_offer(amount, probability, grade),
                    "probability": probability,
                    "grade": grades.names[grade],
                }
        return counter_offers

    def _find_largest_approvals(
        self,
        assessment: Assessment,
        column: Column,
        rows: IndexArray,
        amounts: Vector,
        threshold: float,
    ) -> list[tuple[int, float, float, int]]:
        """Decide on `rows` of `assessment` with `amounts`, which descend for each row, in `column`.

        Return (row, amount, probability, grade index) of each row's first approval.
        """
        if not len(rows):
            return []
        values = assessment.values.T.take(rows, axis=1).T
        if self._amount_features:
            sources = self._amount_encoder.derived_inputs.sources
            fields = take_fields({c.name: assessment.fields[c.name] for c in sources}, rows)
            values[:, self._amount_features] = self._amount_encoder.encode_fields(
                {**fields, column.name: amounts}, len(rows)
            )
        probabilities = self.scorer.predict_probabilities(values)
        # Rules need not be monotonic in the amount, so every sufficient score is decided.
        # Nothing validates these rows, and a request for less than `min` is invalid.
        kept = ((probabilities >= threshold) & (amounts >= (column.min or 0))).nonzero()[0]
        if not len(kept):
            return []
        rows, amounts, probabilities = rows[kept], amounts[kept], probabilities[kept]
        fields = {**take_fields(assessment.fields, rows), column.name: amounts}
        outcome = self._assess_fields(fields, values[kept], probabilities, threshold)
        approved = (outcome.decisions.codes == APPROVE).nonzero()[0]
        firsts = approved[np.unique(rows[approved], return_index=True)[1]]
        columns = rows, amounts, probabilities, outcome.grade_indices
        return list(zip(*(each[firsts].tolist() for each in columns), strict=True))

    def assess_rows(self, rows: Sequence[Row], values: Matrix, threshold: float) -> Assessment:
        """Return the decisions for `rows`, whose encoding is `values`."""
        return self._assess_fields(extract_fields(rows, self.field_names), values, None, threshold)

    def _assess_fields(
        self,
        fields: FieldColumns,
        values: Matrix,
        probabilities: Vector | None,
        threshold: float,
        revision: int = EXPLANATION_REVISION,
    ) -> Assessment:
        """Return the decisions, from the `probabilities` of `values` if those are known.

        An out-of-distribution value overrides the score, and a rule overrides both.
        """
        if probabilities is None:
            probabilities = self.scorer.predict_probabilities(values)
        if self._number_names:
            fields = {
                name: np.asarray(column, np.float64) if name in self._number_names else column
                for name, column in fields.items()
            }
        decisions = self.policy.decide_by_score(probabilities, threshold)
        codes = decisions.codes
        out_of_distribution, out_of_range = self._detector.classify_values(values, revision > 1)
        is_unscorable, findings = self._find_unscorable_rows(values, out_of_distribution, codes)
        if findings:
            codes[is_unscorable] = REFER
        if (guard := self._guard) and (guard.unscored_columns or np.count_nonzero(out_of_range)):
            unsupported = guard.find_unsupported_approvals(
                fields, values, out_of_range, codes == APPROVE, threshold
            )
            for finding in unsupported:
                codes[finding.mask] = REFER
            findings += unsupported

        policy = self.bound_policy
        grade_indices = policy.grades.assign_grades(probabilities)
        if policy.columns:
            policy_findings = policy.override_decisions(
                codes, policy.resolve_fields(fields, values), grade_indices, is_unscorable
            )
            # A row that a rule declines is not referred for its values.
            findings = policy_findings + [
                finding._replace(mask=mask)
                for finding in findings
                if np.count_nonzero(mask := finding.mask & (codes == REFER))
            ]
        return Assessment(
            fields,
            values,
            decisions,
            probabilities,
            grade_indices,
            findings,
            is_unscorable,
            out_of_range,
        )

    def _find_unscorable_rows(
        self, values: Matrix, out_of_distribution: Mask, decisions: IndexArray
    ) -> tuple[Mask, list[Finding]]:
        """Return a mask of the rows whose score is invalid, and the findings that say why."""
        if not np.count_nonzero(out_of_distribution):
            return np.zeros(len(values), np.bool_), []
        is_unscorable = out_of_distribution.any(axis=1)
        if self._guard:
            rows = is_unscorable.nonzero()[0]
            is_harmless = self._guard.find_harmless(values[rows], decisions[rows])
            is_unscorable[rows] = (out_of_distribution[rows] & ~is_harmless).any(axis=1)
        masks = out_of_distribution.T & is_unscorable
        findings = []
        for feature in masks.any(axis=1).nonzero()[0].tolist():
            is_blank = np.isnan(values[:, feature])
            for kind, mask in (
                (FindingKind.UNSUPPORTED_BLANK, masks[feature] & is_blank),
                (FindingKind.UNSUPPORTED_VALUE, masks[feature] & ~is_blank),
            ):
                if np.count_nonzero(mask):
                    findings.append(Finding(kind, self.features[feature], mask))
        return is_unscorable, findings
