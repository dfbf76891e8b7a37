"""Compare a response body with the one that the released code gave."""

import csv
import io
import math

# Members that hold the service's own sentences, which a later release may reword.
SENTENCE_KEYS = {"detail", "text", "message", "description", "reason"}
CSV_SENTENCE_COLUMNS = {"warnings", "error"}


def parse_csv(text):
    """Return one dict per row, with each sentence column reduced to whether it is filled."""
    return [
        {name: bool(cell) if name in CSV_SENTENCE_COLUMNS else cell for name, cell in row.items()}
        for row in csv.DictReader(io.StringIO(text, newline=""))
    ]


def find_differences(expected, actual, *, tolerance=0.0, exact_keys=(), path="$"):
    """Yield one message per difference. `actual` may add members and reword sentences.

    Floats may differ by `tolerance`, relative or absolute. Members in `exact_keys` must be equal.
    """
    options = {"tolerance": tolerance, "exact_keys": exact_keys}
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            if key not in actual:
                yield f"{path}.{key}: missing"
            elif key in exact_keys and actual[key] != value:
                yield f"{path}.{key}: expected {value!r}, got {actual[key]!r}"
            elif not (key in SENTENCE_KEYS and is_sentence(value) and is_sentence(actual[key])):
                yield from find_differences(value, actual[key], path=f"{path}.{key}", **options)
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            yield f"{path}: expected {len(expected)} items, got {len(actual)}"
        for index, pair in enumerate(zip(expected, actual, strict=False)):
            yield from find_differences(*pair, path=f"{path}[{index}]", **options)
    elif not are_scalars_equal(expected, actual, tolerance):
        yield f"{path}: expected {expected!r}, got {actual!r}"


def is_sentence(value):
    return isinstance(value, str) and bool(value)


def are_scalars_equal(expected, actual, tolerance):
    if type(expected) is float and type(actual) in (int, float):
        return math.isclose(expected, actual, rel_tol=tolerance, abs_tol=tolerance)
    return type(expected) is type(actual) and expected == actual
