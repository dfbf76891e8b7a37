"""Content negotiation by the Accept and Accept-Language headers (RFC 9110 section 12.5)."""

import re
from functools import lru_cache

from fastapi import Request

from loandesk.messages import LANGUAGES, Language

_QUOTED_STRING = re.compile(r'"(?:[^"\\]|\\.)*"?')
_QUALITY = re.compile(r";\s*q\s*=\s*(\d+\.?\d*|\.\d+)\s*(?:;|$)")
_LANGUAGE_RANGE = re.compile(
    rf"(?:^|,)\s*({'|'.join(LANGUAGES)})(?:-[\w-]+)?\s*(?:;\s*q=(\d(?:\.\d*)?))?\s*(?=,|$)"
)


@lru_cache(maxsize=64)
def negotiate_language(accept_language: str) -> Language | None:
    """Return the supported language with the highest q-value in `accept_language`, or None.

    With equal q-values, the first one is selected.
    """
    ranges = _LANGUAGE_RANGE.findall(accept_language.lower())
    qualities: list[tuple[Language, float]] = [(tag, float(q or 1)) for tag, q in ranges]
    language, quality = max(qualities, key=lambda pair: pair[1], default=(None, 0.0))
    return language if quality else None


def find_request_language(request: Request) -> Language | None:
    """Return the language of `?language=`, else of Accept-Language, or None if neither has one."""
    for language in LANGUAGES:
        if request.query_params.get("language") == language:
            return language
    return negotiate_language(request.headers.get("accept-language", ""))


def prefers_media_type(accept: str, media_type: str, default_type: str) -> bool:
    """Return True if `accept` gives `media_type` a higher q-value than `default_type`.

    With equal non-zero q-values, `media_type` is selected only if `accept` names it exactly.
    """
    qualities = _parse_accept(accept)
    quality, default = _get_quality(qualities, media_type), _get_quality(qualities, default_type)
    return quality > default or (quality == default > 0 and media_type in qualities)


def _parse_accept(accept: str) -> dict[str, float]:
    qualities: dict[str, float] = {}
    # A quoted parameter value can contain commas and semicolons.
    for item in _QUOTED_STRING.sub("", accept.lower()).split(","):
        media_range = item.partition(";")[0].strip()
        quality = float(match[1]) if (match := _QUALITY.search(item)) else 1.0
        qualities[media_range] = max(quality, qualities.get(media_range, 0))
    return qualities


def _get_quality(qualities: dict[str, float], media_type: str) -> float:
    """Return the q-value of the most specific media range that matches `media_type`."""
    ranges = (media_type, f"{media_type.partition('/')[0]}/*", "*/*")
    return next((qualities[name] for name in ranges if name in qualities), 0)
