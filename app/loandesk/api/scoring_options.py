"""The query parameters of /score, /explain and /score/batch.

They are parsed here because FastAPI's parameter handling costs more CPU time than a decision.
"""

from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field, ValidationError

from loandesk.api.dependencies import AuthorizedRequest
from loandesk.messages import Language
from loandesk.services.decisions.pipeline import ScoringOptions
from loandesk.web.errors import convert_validation_errors
from loandesk.web.negotiation import negotiate_language


class _ScoringQuery(BaseModel):
    model: str | None = Field(
        None, description="By default, the only live model whose inputs are all in the body."
    )
    threshold: float | None = Field(
        None, ge=0, le=1, allow_inf_nan=False, description="At least the policy's threshold."
    )
    language: Language | None = None


# `language` is documented for all routes by `api.openapi`.
SCORING_PARAMETERS: list[dict[str, Any]] = [
    {"name": name, "in": "query", "description": field["description"], "schema": field["anyOf"][0]}
    for name, field in _ScoringQuery.model_json_schema()["properties"].items()
    if name != "language"
]


def parse_scoring_options(request: AuthorizedRequest) -> ScoringOptions:
    return _parse_query(request.query_string, request.get_header(b"accept-language") or "")


@lru_cache(maxsize=256)
def _parse_query(query_string: bytes, accept_language: str) -> ScoringOptions:
    values = dict(parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True))
    try:
        query = _ScoringQuery.model_validate(values)
    except ValidationError as error:
        raise convert_validation_errors(error.errors(), "query") from None
    language = query.language or negotiate_language(accept_language) or "en"
    return ScoringOptions(query.model, query.threshold, language)
