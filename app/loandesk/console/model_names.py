"""The check on a model name that a user types."""

from loandesk.console.context import PageContext
from loandesk.messages import Message
from loandesk.problems import InvalidInput


def check_name_case(page: PageContext, name: str) -> None:
    """Raise `InvalidInput` if `name` is new, but differs from a model's only in letter case."""
    names = [model["name"] for model in page.services.models.list_models(page.caller)["items"]]
    matches = [other for other in names if other.lower() == name.lower()]
    if matches and name not in matches:
        raise InvalidInput(Message("model_name_differs_in_case", name=name, existing=matches[0]))
