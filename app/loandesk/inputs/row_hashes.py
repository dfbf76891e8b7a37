"""Content hashes of the rows of a feature matrix."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column, Matrix


def hash_rows(features: Sequence[Column], values: Matrix) -> NDArray[np.uint64]:
    """Return one hash per row of `values`, independent of the order of `features`."""
    row_hashes = np.zeros(len(values), np.uint64)
    for column, column_values in zip(features, values.T, strict=True):
        salt = np.uint64(zlib.crc32(column.name.encode(errors="replace")))
        # Adding zero normalizes -0.0 to 0.0. NaN is replaced because it has many bit patterns.
        bits = np.where(np.isnan(column_values), np.inf, column_values + 0.0).view(np.uint64) + salt
        for _ in range(2):
            bits ^= bits >> np.uint64(32)
            bits *= np.uint64(0x9E3779B97F4A7C15)
        row_hashes += bits
    return row_hashes
