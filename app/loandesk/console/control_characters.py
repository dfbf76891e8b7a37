"""Visible escapes for control and bidirectional characters, which would hide or reorder text."""

import re

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ESCAPE_SEQUENCE = re.compile(r"⟨U\+([0-9A-F]{4})⟩")


def escape_control_characters(text: str) -> str:
    """Return `text` with each control character replaced by its code point, as in ⟨U+001B⟩."""
    return _CONTROL_CHARACTER.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)


def unescape_control_characters(text: str) -> str:
    """Invert `escape_control_characters`, for `text` that a form sends back."""

    def decode_escape(match: re.Match[str]) -> str:
        character = chr(int(match[1], 16))
        return character if _CONTROL_CHARACTER.match(character) else match[0]

    return _ESCAPE_SEQUENCE.sub(decode_escape, text)
