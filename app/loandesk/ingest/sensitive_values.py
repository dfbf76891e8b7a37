"""Detection of protected attributes and locations by a column's values."""

import polars as pl

from loandesk.inputs.column_names import (
    find_protected_attribute,
    is_location_name,
    is_postcode_name,
    normalize_words,
)
from loandesk.inputs.normalization import MISSING_VALUE_KEYS, normalize_key

_MAX_ATTRIBUTE_VALUES = 60
_MIN_MATCHING_SHARE = 0.9
_SAMPLE_SIZE = 200


def _split_values(text: str) -> frozenset[str]:
    return frozenset(text.split("|"))


_NEUTRAL_VALUES = _split_values("|other|unknown|none|not specified|khac|khong|u|x|xna|o")
# (attribute, values, the subset of which one must occur because the others have further meanings)
_ATTRIBUTE_VALUES = [
    (attribute, _split_values(f"{distinctive}|{ambiguous}"), _split_values(distinctive))
    for attribute, distinctive, ambiguous in (
        ("sex", "f", "m"),
        (
            "sex",
            "female|woman|women|nu|femenino|feminino|mujer|femme|weiblich|perempuan",
            "male|man|men|nam|masculino|hombre|homme|mannlich|laki laki|m|f|non binary",
        ),
        (
            "sex",
            "mrs|ms|miss|madam|mme|sra|frau|ba|chi",
            "mr|mx|dr|prof|sir|rev|m|mlle|sr|srta|herr|ong|anh|co|chu",
        ),
        (
            "marital status",
            "married|divorced|widowed|doc than|ket hon|da ket hon|ly hon|casado",
            "single|unmarried|never married|separated|widow|partner|cohabiting|civil marriage"
            "|single not married|goa|chua ket hon|co gia dinh|ly than|soltero|divorciado|viudo",
        ),
        (
            "race",
            "hispanic|latino|asian|caucasian|african american|black or african american|kinh",
            "white|black|mixed|native american|pacific islander|not hispanic or latino"
            "|hispanic or latino|tay|thai|muong|khmer|hoa|nung|mong|h mong|dao|cham|e de|gia rai",
        ),
        (
            "religion",
            "christian|catholic|muslim|islam|hindu|buddhist|jewish|phat giao|cong giao",
            "protestant|orthodox|sikh|atheist|tin lanh|cao dai|hoa hao|thien chua|hoi giao",
        ),
    )
]
# Abbreviations that also have other meanings: "GT" is "giới tính" (sex) or "giá trị" (value).
_SEX_ABBREVIATIONS = _split_values("gt|gt kh|gtkh|gen|gend|sx|mf|m f")
_BIRTH_YEAR_ABBREVIATIONS = _split_values("ns|ns kh|nskh|n sinh|nsinh|by|yb")
_BIRTH_YEAR = r"^(19\d\d|20[01]\d)$"
# A masked ZIP code, ZIP+4, and the British and Canadian formats.
_POSTCODE = r"^(\d{3}(xx|XX)|\d{5}-\d{4}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)$"
_COMMON_AREAS = _split_values(
    "ca|ny|tx|fl|nj|il|california|new york|texas|florida|ha noi|hanoi|ho chi minh|tp hcm|tphcm|hcm"
    "|tp ho chi minh|da nang|hai phong|can tho|dong nai|binh duong|nghe an|thanh hoa"
)
_MIN_COMMON_AREA_COUNT = 3


def detect_protected_attribute(name: str, cells: pl.Series) -> str | None:
    """Return the protected attribute that the header `name` or the values `cells` denote."""
    if attribute := find_protected_attribute(name):
        return attribute
    words = normalize_words(name)
    if words in _BIRTH_YEAR_ABBREVIATIONS and _match_sample(cells, _BIRTH_YEAR):
        return "age"
    if cells.n_unique() > _MAX_ATTRIBUTE_VALUES:
        return None
    counts: dict[str, int] = {}
    for text, count in cells.rename("text").value_counts().iter_rows():
        value = normalize_words(text)
        if value not in _NEUTRAL_VALUES and normalize_key(text) not in MISSING_VALUE_KEYS:
            counts[value] = counts.get(value, 0) + count
    if words in _SEX_ABBREVIATIONS and len(counts) <= 3:
        return "sex"
    for attribute, values, distinctive_values in _ATTRIBUTE_VALUES:
        matches = values & counts.keys()
        if (
            len(matches) > 1
            and matches & distinctive_values
            and sum(map(counts.__getitem__, matches)) >= _MIN_MATCHING_SHARE * sum(counts.values())
        ):
            return attribute
    return None


def has_postcodes(name: str, cells: pl.Series) -> bool:
    return is_postcode_name(name) or _match_sample(cells, _POSTCODE)


def has_locations(name: str, cells: pl.Series) -> bool:
    """Return True if the header `name` or the values `cells` denote where an applicant is."""
    if is_location_name(name) or has_postcodes(name, cells):
        return True
    texts = cells.filter(cells.str.contains(r"^\p{L}")).unique(maintain_order=True)
    values = set(map(normalize_words, texts.head(_SAMPLE_SIZE)))
    return len(values & _COMMON_AREAS) >= _MIN_COMMON_AREA_COUNT


def _match_sample(cells: pl.Series, pattern: str) -> bool:
    sample = cells.filter(cells != "").head(_SAMPLE_SIZE)
    return sample.str.contains(pattern).sum() > _MIN_MATCHING_SHARE * len(sample)
