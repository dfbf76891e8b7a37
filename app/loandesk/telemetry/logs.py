"""Logging as JSON Lines, without applicants' data."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

current_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def format_traceback(error: BaseException) -> str:
    """Return the traceback and type of `error`. Its message may hold applicants' data: omit it."""
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__qualname__


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip().encode(errors="replace").decode(),
            **getattr(record, "fields", {}),
        }
        if request_id := current_request_id.get():
            entry["request_id"] = request_id
        if record.exc_info and record.exc_info[1]:
            entry["crash"] = format_traceback(record.exc_info[1])
        return orjson.dumps(entry, option=orjson.OPT_UTC_Z).decode()


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("loandesk").setLevel(logging.INFO)
    logging.captureWarnings(True)
