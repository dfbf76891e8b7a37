"""JSON responses for routes where FastAPI's serializer is too slow."""

import orjson
from fastapi import Response

JSON_MEDIA_TYPE = "application/json"


def serialize_json(content: object) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_UTC_Z)


def build_json_response(content: object, status: int = 200) -> Response:
    return Response(serialize_json(content), status, media_type=JSON_MEDIA_TYPE)
