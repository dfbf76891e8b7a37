"""`PageContext`: the caller, language and fields of one request, and its response builders."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import FormData, UploadFile

from loandesk.bootstrap import Services
from loandesk.console.control_characters import unescape_control_characters
from loandesk.console.formatting import Formatter
from loandesk.console.forms import validate_fields
from loandesk.console.number_fields import NumberParser
from loandesk.console.rendering import get_environment
from loandesk.console.session import SESSION_COOKIE, Session, set_cookie
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Language, Message
from loandesk.problems import Problem, Unauthenticated
from loandesk.schemas.errors import serialize_problem
from loandesk.services.permissions import Permission, Principal
from loandesk.web.negotiation import negotiate_language
from loandesk.web.requests import get_services
from loandesk.web.responses import serialize_json
from loandesk.web.uploads import Upload

LANGUAGE_COOKIE = "loandesk_language"
_FLASH_COOKIE = "loandesk_flash"
_FLASH_LIFETIME_SECONDS = 300
_FLASH_PARAMETER = re.compile(r"[?&]flash=([a-z_]+)")
# console.js sends this header when it requests part of a page.
_FRAGMENT_HEADER = "x-fragment"


@dataclass
class PageContext:
    request: Request
    form: FormData = field(default_factory=FormData)
    # Set by the page guard if the cookie's session has not ended.
    principal_id: str | None = None

    @property
    def services(self) -> Services:
        return get_services(self.request)

    @cached_property
    def session(self) -> Session:
        cookie = self.request.cookies.get(SESSION_COOKIE, "")
        return Session.from_cookie(cookie, self.services.secret)

    @property
    def principal(self) -> Principal | None:
        """The signed-in principal; None if there is none or its key is no longer valid."""
        return self.services.access.find_principal(self.principal_id or "")

    @property
    def caller(self) -> Principal:
        """The signed-in principal, for handlers that require one."""
        if principal := self.principal:
            return principal
        raise Unauthenticated(Message("session_ended"))

    @cached_property
    def language(self) -> Language:
        return (
            negotiate_language(self.request.cookies.get(LANGUAGE_COOKIE, ""))
            or negotiate_language(self.request.headers.get("accept-language", ""))
            or "en"
        )

    @cached_property
    def form_id(self) -> str:
        """A random id for the forms that this response renders."""
        return secrets.token_hex(16)

    @property
    def formatter(self) -> Formatter:
        return Formatter(self.language)

    @property
    def is_fragment_request(self) -> bool:
        return _FRAGMENT_HEADER in self.request.headers

    @property
    def flash(self) -> str | None:
        """The banner that the redirect to this page named in its `flash` parameter.

        The redirect also set a cookie, which the page deletes, so a reload or Back has no banner.
        """
        flash = self.request.query_params.get("flash")
        return flash if flash == self.request.cookies.get(_FLASH_COOKIE) else None

    @cached_property
    def all_fields(self) -> dict[str, str]:
        """The query parameters and the form's text fields, including empty ones.

        Templates percent-encode a column name within a field name, because browsers alter quotes.
        """
        items = [*self.request.query_params.items(), *self.form.items()]
        return {
            unquote(name): unescape_control_characters(value)
            for name, value in items
            if isinstance(value, str)
        }

    @cached_property
    def fields(self) -> dict[str, str]:
        """The non-empty items of `all_fields`."""
        return {name: value for name, value in self.all_fields.items() if value}

    @property
    def upload(self) -> Upload:
        """The form's `data` field. Browsers send an empty file input as a file with no name."""
        data = self.form.get("data")
        return Upload(data.file if isinstance(data, UploadFile) and data.filename else None, {})

    def has_permission(self, permission: Permission) -> bool:
        principal = self.principal
        return principal is not None and principal.has_permission(permission)

    def parse_fields[T](self, model_class: type[T]) -> T:
        """Return `fields` as an instance of `model_class`, or raise `InvalidInput`."""
        return validate_fields(model_class, self.fields)

    @cached_property
    def number_parser(self) -> NumberParser:
        # The form states its language, because another tab may have changed the cookie since.
        form_language = negotiate_language(self.fields.get("form_language", ""))
        return NumberParser(form_language or self.language)

    def parse_numbers(self, names: Iterable[str]) -> dict[str, float | str]:
        """Return the non-empty fields among `names`, as numbers unless they are other text."""
        parse_number, fields = self.number_parser.parse_number, self.fields
        return {name: parse_number(name, fields[name]) for name in names if name in fields}

    def derive_idempotency_key(self, content: object) -> str:
        """Return a key that is equal for two submissions of one form with equal `content`."""
        form_id = self.fields.get("form_id") or secrets.token_hex(16)
        return hashlib.sha256(serialize_json([form_id, content])).hexdigest()

    def parse_file_options(self) -> FileOptions:
        return self.upload.parse_file_options(self.fields)

    def get_field_values(self, name: str) -> list[str]:
        """Return every value of the repeated form field `name`, in order."""
        values = self.form.getlist(name)
        return [unescape_control_characters(value) for value in values if isinstance(value, str)]

    def build_url(self, **overrides: object) -> str:
        """Return this page's URL with `overrides` in its query. None removes a parameter."""
        parameters = {**self.request.query_params, "flash": None, **overrides}
        query = {name: value for name, value in parameters.items() if value not in (None, "")}
        return f"{self.request.url.path}?{urlencode(query)}".removesuffix("?")

    def render_template(self, name: str, status: int = 200, /, **variables: object) -> Response:
        """Render the template `name` with `variables`, and with this object as `page`."""
        html = get_environment(self.language).get_template(name).render(page=self, **variables)
        response = HTMLResponse(html.encode(errors="replace"), status)
        if self.flash:
            set_cookie(self.request, response, _FLASH_COOKIE, "", max_age=0)
        return response

    def render_problem(self, problem: Problem) -> Response:
        details = serialize_problem(problem, self.language, "console")
        template = "fragments/problem.html" if self.is_fragment_request else "problem.html"
        return self.render_template(template, details["status"], problem=details)

    def redirect_to(self, url: str) -> Response:
        # XMLHttpRequest would follow a 303 itself, and put a whole page into a slot.
        response = (
            Response(status_code=204, headers={"X-Location": url})
            if self.is_fragment_request
            else RedirectResponse(url, 303)
        )
        if match := _FLASH_PARAMETER.search(url):
            set_cookie(self.request, response, _FLASH_COOKIE, match[1], _FLASH_LIFETIME_SECONDS)
        return response
