"""Normalization of currency symbols and other units."""

import re

_CURRENCIES = {
    "₫": ("₫", "đ", "vnd", "vnđ", "đồng", "dong"),
    "$": ("$", "us$", "usd"),
    "€": ("€", "eur", "euro", "euros"),
    "£": ("£", "gbp"),
    "¥": ("¥", "jpy", "cny", "rmb"),
    "₹": ("₹", "inr", "rs", "rs."),
    "₩": ("₩", "krw"),
    "₱": ("₱", "php"),
    "฿": ("฿", "thb"),
    "₦": ("₦", "ngn"),
    "₽": ("₽", "rub"),
    "₺": ("₺", "try"),
    "r$": ("r$", "brl"),
    "nt$": ("nt$", "twd"),
    "s$": ("s$", "sgd"),
    "a$": ("a$", "aud"),
    "c$": ("c$", "cad"),
    "rp": ("rp", "idr"),
    "rm": ("rm", "myr"),
    "zł": ("zł", "pln"),
    "ksh": ("ksh", "kes"),
    "chf": ("chf",),
    "dm": ("dm",),
}
_SYMBOLS_BY_ALIAS = {alias: symbol for symbol, aliases in _CURRENCIES.items() for alias in aliases}

# One unit is worth about a thousandth of a dollar or less.
LOW_VALUE_CURRENCIES = frozenset({"₫", "rp", "₩"})
# A ledger's debit and credit markers. Which of them is negative depends on the type of account.
DEBIT_CREDIT_MARKERS = frozenset({"dr", "db", "cr", "debit", "credit", "nợ", "có"})

CURRENCY_PATTERN = "|".join(map(re.escape, sorted(_SYMBOLS_BY_ALIAS, key=len, reverse=True)))


def normalize_unit(text: str) -> str:
    """Return the canonical form of the unit `text`: '₫' for 'vnd', 'month' for 'months'."""
    if text in _SYMBOLS_BY_ALIAS:
        return _SYMBOLS_BY_ALIAS[text]
    word = text.removesuffix(".")
    return word.removesuffix("s") if len(word) > 2 else word


def is_currency(unit: str) -> bool:
    """Return True if `unit` is a currency symbol, which implies no scale and may be omitted."""
    return unit in _CURRENCIES
