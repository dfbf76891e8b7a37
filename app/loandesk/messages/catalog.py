"""The gettext catalog in `locales/`.

A message's `msgid` is its code. An entry with the `msgctxt` "cli" or "console" overrides the
default entry, whose remedy is in the API's terms. Console templates use English text as `msgid`.
"""

import io
from functools import cache
from gettext import GNUTranslations
from pathlib import Path
from typing import Literal, get_args

type Language = Literal["en", "vi"]
type Interface = Literal["api", "cli", "console"]

LANGUAGES: tuple[Language, ...] = get_args(Language.__value__)
LOCALE_DIRECTORY = Path(__file__).with_name("locales")


@cache
def load_translations(language: Language) -> GNUTranslations:
    """Return the catalog of `language`, compiled in memory so that no build step is needed."""
    # Imported here so that the client and `loandesk --help` start without Babel.
    from babel.messages.mofile import write_mo
    from babel.messages.pofile import read_po

    compiled = io.BytesIO()
    with (LOCALE_DIRECTORY / f"{language}.po").open("rb") as source:
        write_mo(compiled, read_po(source))
    compiled.seek(0)
    return GNUTranslations(compiled)


def find_template(code: str, language: Language, interface: Interface) -> str | None:
    """Return the format string of `code` for `interface`, or None if the catalog lacks `code`."""
    translations = load_translations(language)
    # gettext returns the msgid when it has no entry.
    if (template := translations.pgettext(interface, code)) != code:
        return template
    template = translations.gettext(code)
    return None if template == code else template


@cache
def get_number_symbols(language: Language) -> dict[int, str]:
    """Return a `str.translate` table from English number separators to those of `language`."""
    if language == "en":
        return {}
    from babel.numbers import get_decimal_symbol, get_group_symbol

    return {ord("."): get_decimal_symbol(language), ord(","): get_group_symbol(language)}


def format_number(number: float, format_spec: str, language: Language) -> str:
    """Return `number` formatted by the Python `format_spec`, with the separators of `language`."""
    return format(number, format_spec).translate(get_number_symbols(language))
