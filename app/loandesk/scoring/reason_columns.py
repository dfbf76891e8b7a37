"""The reasons and warnings of many rows. Rows with the same ones share one list.

No text depends on an applicant's values, so each is rendered once per engine.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import compress
from typing import Any

import numpy as np

from loandesk.columnar import (
    ConstantColumn,
    DictionaryColumn,
    IndexArray,
    Mask,
    encode_dictionary,
    pack_rows,
)
from loandesk.inputs.columns import Column, Matrix
from loandesk.messages import Language
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.decisions import Reason
from loandesk.scoring.findings import Finding, FindingKind
from loandesk.scoring.out_of_distribution import OutOfDistributionDetector
from loandesk.scoring.reasons import (
    AdverseCause,
    build_adverse_reason,
    build_below_threshold_reason,
    build_few_rows_warning,
    build_implausible_field_reason,
    build_matched_rule_reason,
    build_no_basis_reason,
    build_out_of_range_warning,
    build_over_limit_reason,
    build_unchecked_rule_reason,
)
from loandesk.scoring.rules import BoundRule
from loandesk.scoring.scorer import MAX_REASONS, Scorer

# A model trained on fewer rows adds a warning to every decision.
_MIN_TRAINING_ROWS = 200
_CAUSE_COUNT = len(AdverseCause)
_MAX_CACHED_LISTS = 4096
_REASON_BUILDERS: dict[FindingKind, Callable[[Any, Language], Reason]] = {
    FindingKind.MATCHED_RULE: build_matched_rule_reason,
    FindingKind.OVER_LIMIT: build_over_limit_reason,
    FindingKind.UNCHECKED: build_unchecked_rule_reason,
    FindingKind.IMPLAUSIBLE: build_implausible_field_reason,
    FindingKind.UNSUPPORTED_VALUE: lambda c, language: build_no_basis_reason(c, False, language),
    FindingKind.UNSUPPORTED_BLANK: lambda c, language: build_no_basis_reason(c, True, language),
}
# Any other reason is omitted if an earlier one is about the same feature.
_PRIMARY_KINDS = FindingKind.MATCHED_RULE, FindingKind.OVER_LIMIT


class ReasonColumnBuilder:
    def __init__(
        self,
        features: Sequence[Column],
        scorer: Scorer,
        detector: OutOfDistributionDetector,
        training_row_count: int,
    ) -> None:
        self._scorer = scorer
        self._detector = detector
        self._training_row_count = training_row_count
        get_adverse_reason = cache(
            lambda key, language: build_adverse_reason(
                features[key // _CAUSE_COUNT], AdverseCause(key % _CAUSE_COUNT), language
            )
        )
        self._get_score_reasons = lru_cache(_MAX_CACHED_LISTS)(
            lambda keys, language: (
                [get_adverse_reason(k, language) for k in memoryview(keys).cast("q") if k >= 0]
                or [build_below_threshold_reason(language)]
            )
        )
        self._get_out_of_range_warning = cache(
            lambda feature, language: build_out_of_range_warning(features[feature], language)
        )
        self._finding_reasons: dict[tuple[FindingKind, object, Language], Reason] = {}

    def build_reasons(
        self,
        values: Matrix,
        is_adverse: Mask,
        findings: Sequence[Finding],
        threshold: float,
        language: Language,
    ) -> DictionaryColumn[list[Reason]]:
        """Return per row the reasons of its `findings`, then those of its score if `is_adverse`."""
        lists: list[list[Reason]] = [[]]
        codes = np.zeros(len(values), np.intp)
        if len(rows := is_adverse.nonzero()[0]):
            keys = self._find_adverse_keys(values.T.take(rows, axis=1).T, threshold)
            distinct_keys = encode_dictionary(pack_rows(keys))
            codes[rows] = distinct_keys.codes + 1
            lists += [self._get_score_reasons(each, language) for each in distinct_keys.values]
        if findings:
            masks = np.array([finding.mask for finding in findings])
            rows = masks.any(axis=0).nonzero()[0]
            signatures = zip(codes[rows].tolist(), pack_rows(masks.T[rows]), strict=True)
            distinct = encode_dictionary(list(signatures))
            codes[rows] = distinct.codes + len(lists)
            items = [
                (finding.kind in _PRIMARY_KINDS, self._get_finding_reason(finding, language))
                for finding in findings
            ]
            lists += [
                _merge_reasons(list(compress(items, flags)), lists[code])
                for code, flags in distinct.values
            ]
        return DictionaryColumn(lists, codes)

    def build_warnings(self, out_of_range: Mask, language: Language) -> Sequence[list[ApiWarning]]:
        """Return per row the model's warnings, then one for each value in `out_of_range`."""
        model_warnings = []
        if 0 < self._training_row_count < _MIN_TRAINING_ROWS:
            model_warnings.append(build_few_rows_warning(self._training_row_count, language))
        if not np.count_nonzero(out_of_range):
            return ConstantColumn(model_warnings, len(out_of_range))
        rows = out_of_range.any(axis=1).nonzero()[0]
        distinct = encode_dictionary(pack_rows(out_of_range[rows]))
        codes = np.zeros(len(out_of_range), np.intp)
        codes[rows] = distinct.codes + 1
        features = range(out_of_range.shape[1])
        lists = [
            model_warnings
            + [self._get_out_of_range_warning(each, language) for each in compress(features, flags)]
            for flags in distinct.values
        ]
        return DictionaryColumn([model_warnings, *lists], codes)

    def _find_adverse_keys(self, values: Matrix, threshold: float) -> IndexArray:
        """Return the principal reasons of `values` as one integer each. Padding is negative."""
        adverse = self._scorer.find_adverse_features(values, threshold)
        causes = adverse.directions + 1
        cells = np.arange(len(values))[:, None], adverse.features
        causes[self._detector.find_special_codes(values)[cells]] = AdverseCause.SPECIAL_CODE.value
        causes[np.isnan(values[cells])] = AdverseCause.MISSING.value
        return adverse.features * _CAUSE_COUNT + causes

    def _get_finding_reason(self, finding: Finding, language: Language) -> Reason:
        kind, subject, _ = finding
        key = kind, subject if isinstance(subject, BoundRule) else subject.name, language
        if key not in self._finding_reasons:
            self._finding_reasons[key] = _REASON_BUILDERS[kind](subject, language)
        return self._finding_reasons[key]


def _merge_reasons(items: list[tuple[bool, Reason]], score_reasons: list[Reason]) -> list[Reason]:
    """Return the reasons in `items`, which are (is primary, reason) pairs, and `score_reasons`."""
    reasons = [reason for is_primary, reason in items if is_primary]
    features = {reason["feature"] for reason in reasons}
    for reason in [reason for is_primary, reason in items if not is_primary] + score_reasons:
        if reason["feature"] not in features:
            features.add(reason["feature"])
            reasons.append(reason)
    return reasons[:MAX_REASONS]
