"""Readable labels of columns, for the sentences that an applicant reads."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import pairwise

from loandesk.inputs.column_names import normalize_words
from loandesk.inputs.columns import Column
from loandesk.messages import Language
from loandesk.scoring.glossary import (
    ACRONYMS,
    NAME_EXPANSIONS,
    PHRASE_EXPANSIONS,
    VIETNAMESE_CONNECTIVES,
    VIETNAMESE_TERMS,
)

_MAX_PHRASE_WORDS = 6
# An anonymous name such as A11 has no words to split.
_ANONYMOUS_NAME = re.compile(r"[A-Za-z]\d+")
_SEPARATORS = re.compile(r"[\s_.]+|(?<!\d)-|-(?!\d)")
_NUMERAL = re.compile(r"\d+(-\d+)?\+?")
# Applied in order to the expanded words.
_ENGLISH_REWRITE_RULES = (
    (r"^(?:number of )?(.+) (?:count|number of)$", r"number of \1"),
    (r"^(number of (?:\w+ )?(?:payment|loan|account|card|default))$", r"\1s"),
    (r"^(.+) percentage of$", r"\1 percentage"),
    (r"^(?=(?:days|months|years|times) )", "number of "),
    (r"^number (?!of )", "number of "),
    (r"^number of total ", "total number of "),
    (r"(?:in )?(?:the )?last (\d+) (?:m|months)\b", r"in the last \1 months"),
    (r"\b(\d+) ever 2 ", r"\1+ days past due or with "),
)
_VIETNAMESE_REWRITE_RULES = (
    (r"(trong|không tính) (\d+ (?:ngày|tháng|năm))", r"\1 \2 qua"),
    (r"(\d\S* ngày) (quá hạn|trễ hạn)", r"\2 \1"),
    (r"kể từ (tài khoản .+) được mở", r"kể từ khi mở \1"),
    (r"^lần (?!.*gần nhất)", "số lần "),
)
# The head noun of an English label precedes the first of these.
_POSTMODIFIER = re.compile(
    r" (?:of|in|on|at|to|for|from|with|per|since|by|over|past|late|ever|never|due|overdue)\b"
    r"| [a-z]{2,}ed$| [a-z]{2,}ed (?=(?:in|on|at|to|for|by|per) )| ?[(,]| \d"
)
_PLURAL_NOUN = re.compile(r"(?:[a-z]{2}(?<![siu])s|children|people)$")
# Exports often drop Vietnamese accents. A single unaccented syllable may be an English word.
_TERMS_BY_UNACCENTED_VIETNAMESE = {
    normalize_words(vietnamese).replace(" ", ""): english
    for english, vietnamese in reversed(VIETNAMESE_TERMS.items())
    if " " in vietnamese or english in ("age", "salary")
}


def build_label(column: Column, language: Language) -> str:
    """Return the label of `column` in `language`, capitalized to start a sentence.

    A declared label applies first. Without a Vietnamese translation, the English label is used.
    """
    english = column.label.get("en")
    label = column.label.get(language)
    if not label and english:
        label = _translate_to_vietnamese(english.lower()) or english
    label = label or _convert_name(column.name, language)
    return label[:1].upper() + label[1:]


def lowercase_label(label: str) -> str:
    """Return `label` for use within a sentence. An initial acronym keeps its case."""
    first_word = label.partition(" ")[0]
    return label[:1].lower() + label[1:] if first_word[1:].islower() else label


def is_plural_label(label: str) -> bool:
    """Return whether the English `label` takes a plural verb, as "Savings" does."""
    return bool(_PLURAL_NOUN.search(_POSTMODIFIER.split(label.lower())[0]))


def get_category_label(column: Column, category: str, language: Language) -> str:
    labels = column.category_labels.get(category, {})
    return labels.get(language) or labels.get("en") or category


@lru_cache(maxsize=4096)
def _convert_name(name: str, language: Language) -> str:
    name = unicodedata.normalize("NFC", name)
    words = _split_words(name)
    if not words or _ANONYMOUS_NAME.fullmatch(name):
        return name
    if not name.isascii():
        # A name with spaces is already written for people. Otherwise only separators change.
        return name if " " in name else " ".join(_normalize_case(word) for word in words)
    english = _expand_words([word.lower() for word in words])
    translation = _translate_to_vietnamese(english) if language == "vi" else None
    return (
        " ".join(
            word.upper() if word in ACRONYMS else word for word in (translation or english).split()
        )
        or name
    )


def _split_words(name: str) -> list[str]:
    """Split `name` at separators, at changes of case and around numbers."""
    words = []
    for part in filter(None, _SEPARATORS.split(name)):
        starts = [0]
        for index, (previous, current) in enumerate(pairwise(part), start=1):
            ends_acronym = previous.isupper() and part[index + 1 : index + 2].islower()
            if (
                (current.isupper() and (previous.islower() or ends_acronym))
                or (previous.isdigit() and current.isalpha())
                or (previous.isalpha() and current.isdigit())
            ):
                starts.append(index)
        words += [part[start:end] for start, end in pairwise([*starts, len(part)])]
    return words


def _normalize_case(word: str) -> str:
    return word if word.isascii() and word.isupper() else word.lower()


def _expand_words(words: list[str]) -> str:
    """Return the English phrase for the lowercase `words` of a column name."""
    if phrase := (
        NAME_EXPANSIONS.get(" ".join(words)) or _TERMS_BY_UNACCENTED_VIETNAMESE.get("".join(words))
    ):
        return phrase
    phrases = _iterate_phrases(words, PHRASE_EXPANSIONS)
    text = " ".join(filter(None, (PHRASE_EXPANSIONS.get(phrase, phrase) for phrase in phrases)))
    for pattern, replacement in _ENGLISH_REWRITE_RULES:
        text = re.sub(pattern, replacement, text)
    return text


def _iterate_phrases(words: list[str], known_phrases: Collection[str]) -> Iterator[str]:
    """Yield `words` grouped into the longest of `known_phrases`, or else one by one."""
    start = 0
    while start < len(words):
        end = min(start + _MAX_PHRASE_WORDS, len(words))
        while end > start + 1 and " ".join(words[start:end]) not in known_phrases:
            end -= 1
        yield " ".join(words[start:end])
        start = end


def _translate_to_vietnamese(english: str) -> str | None:
    """Return the lowercase phrase `english` in Vietnamese, or None if a term is unknown."""
    translated: list[str] = []
    # A Vietnamese noun precedes its modifiers, so each term is inserted at its group's start.
    group_start = 0
    known_phrases = VIETNAMESE_TERMS.keys() | VIETNAMESE_CONNECTIVES.keys()
    for phrase in _iterate_phrases(english.split(), known_phrases):
        if phrase in VIETNAMESE_TERMS or phrase in ACRONYMS:
            translated.insert(group_start, VIETNAMESE_TERMS.get(phrase, phrase.upper()))
        elif phrase in VIETNAMESE_CONNECTIVES or _NUMERAL.fullmatch(phrase):
            translated.append(VIETNAMESE_CONNECTIVES.get(phrase, phrase))
            group_start = len(translated)
        else:
            return None
    text = " ".join(translated)
    for pattern, replacement in _VIETNAMESE_REWRITE_RULES:
        text = re.sub(pattern, replacement, text)
    return text
