"""The Jinja environment of each language."""

import hashlib
import json
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from loandesk.console.control_characters import escape_control_characters
from loandesk.console.findings import format_bin_label, render_finding
from loandesk.console.formatting import Formatter
from loandesk.messages import Language, Message, load_translations
from loandesk.scoring.labels import build_label, get_category_label
from loandesk.services.permissions import Permission

STATIC_DIRECTORY = Path(__file__).with_name("static")
# Imported into every template, in this order.
_GLOBAL_MACRO_MODULES = ("labels", "ui")


@cache
def get_environment(language: Language) -> Environment:
    """Return the environment whose translations and filters are those of `language`."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        extensions=["jinja2.ext.i18n"],
        finalize=_escape_output,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.install_gettext_translations(load_translations(language), newstyle=True)  # type: ignore[attr-defined]
    formatter = Formatter(language)
    environment.filters.update(
        {name: getattr(formatter, name) for name in dir(formatter) if name.startswith("format_")},
        format_json=partial(json.dumps, ensure_ascii=False),
        build_label=partial(build_label, language=language),
        get_category_label=partial(get_category_label, language=language),
        format_bin_label=partial(format_bin_label, formatter),
        render_finding=partial(render_finding, formatter),
        render_message=partial(Message.render, language=language, interface="console"),
    )
    environment.globals.update(
        language=language, static_hash=_hash_static_files(), Permission=Permission
    )
    for name in _GLOBAL_MACRO_MODULES:
        environment.globals[name] = environment.get_template(f"macros/{name}.html").module
    return environment


def _escape_output(value: object) -> object:
    # The type is preserved, so that Markup stays safe and plain text is still HTML-escaped.
    return type(value)(escape_control_characters(value)) if isinstance(value, str) else value


def _hash_static_files() -> str:
    """Return a hash for static URLs, so that an upgrade invalidates the browser's cache."""
    contents = (path.read_bytes() for path in sorted(STATIC_DIRECTORY.iterdir()))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:12]
