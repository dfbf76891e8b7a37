"""The monotonic directions and missing-value policies of the features, as arrays by feature."""

import numpy as np

from loandesk.inputs.columns import Matrix
from loandesk.learning.c45.presorted import PresortedFeatures

_SIGNS = {"increasing": 1, "decreasing": -1, None: 0}


class FeatureConstraints:
    def __init__(self, data: PresortedFeatures, values: Matrix) -> None:
        features = data.features
        # +1 if the probability must not decrease with the value, -1 for the reverse, else 0.
        self.directions = np.array([_SIGNS[column.monotonic] for column in features])
        self.is_blank_capped = np.array(
            [column.blank in ("capped", "refer") for column in features]
        )
        self.is_blank_worst = np.array([column.blank == "worst" for column in features])
        self.is_active = bool(
            self.directions.any() or self.is_blank_capped.any() or self.is_blank_worst.any()
        )
        # The level of the median or of the modal category; -1 if there is no regular value.
        self.typical_levels = np.array(
            [_find_typical_level(data, values, feature) for feature in range(len(features))]
        )


def _find_typical_level(data: PresortedFeatures, values: Matrix, feature: int) -> int:
    column = data.features[feature]
    start, end = data.first_levels[feature], data.regular_ends[feature]
    if start == end:
        return -1
    if column.range:
        median = column.range.median
    else:
        levels = data.get_levels(feature, data.all_samples.rows)
        is_regular = levels < end
        if column.type == "category":
            return int(start + np.bincount(levels[is_regular] - start, minlength=1).argmax())
        # Halved first, so that the mean of two extreme values does not overflow.
        median = 2 * float(np.median(values[is_regular, feature] / 2))
    return int(start + data.level_values[start : end - 1].searchsorted(median))
