"""Lookups that raise a `Problem` if there is no result."""

from collections.abc import Iterable

from loandesk.messages import Message, suggest_name
from loandesk.problems import Conflict, NotFound
from loandesk.store import models
from loandesk.store.database import Transaction
from loandesk.store.models import ModelRow, PolicyRow, VersionRow


def build_model_not_found_error(name: str, known_names: Iterable[str]) -> NotFound:
    suggestion = suggest_name(name, known_names)
    return NotFound(Message("model_not_found", model=name, suggestion=suggestion))


def get_model_row(transaction: Transaction, name: str) -> ModelRow:
    row = models.find_model(transaction, name)
    if row is None:
        known_names = [model.name for model in models.list_models(transaction)]
        raise build_model_not_found_error(name, known_names)
    return row


def get_version_row(transaction: Transaction, name: str, number: int) -> VersionRow:
    get_model_row(transaction, name)
    row = models.find_version(transaction, name, number)
    if row is None:
        latest = models.get_latest_version_number(transaction, name)
        raise NotFound(Message("version_not_found", model=name, version=number, latest=latest))
    return row


def get_book_id(version: VersionRow) -> str:
    if version.book is None:
        raise Conflict(Message("version_has_no_book", version=version.version))
    return version.book


def get_policy_row(transaction: Transaction, name: str, number: int) -> PolicyRow:
    row = models.find_policy(transaction, name, number)
    if row is None:
        raise NotFound(Message("policy_not_found", model=name, policy=number))
    return row


def get_default_version_number(transaction: Transaction, name: str) -> int:
    """Return the live version of model `name`, or its latest version if none is live."""
    live_version = get_model_row(transaction, name).live_version
    return live_version or models.get_latest_version_number(transaction, name)
