"""Translate the reasons of a decision that was recorded under explanation revision 1.

A replay would select reasons by the current rules, so the recorded text is matched against the
templates of that revision instead.
"""

from loandesk.messages import Language, Message
from loandesk.schemas.decisions import Reason
from loandesk.scoring.engine import DecisionEngine


def translate_recorded_reason(
    engine: DecisionEngine, reason: Reason, source: Language, target: Language
) -> Reason:
    """Return `reason`, recorded in `source`, in `target`; unchanged if no template matches."""
    translations = dict(
        zip(
            _render_texts(engine, reason, source),
            _render_texts(engine, reason, target),
            strict=True,
        )
    )
    return {**reason, "text": translations.get(reason["text"], reason["text"])}


def _render_texts(engine: DecisionEngine, reason: Reason, language: Language) -> list[str]:
    """Return every text in `language` that revision 1 could have given to `reason`."""
    column = next((column for column in engine.inputs if column.name == reason["feature"]), None)
    if column is None:
        return [Message("reason_below_threshold").render(language)]
    label = column.get_label(language)
    rule_matched = Message("reason_rule_matched", label=label).render(language)
    messages = (
        Message("reason_missing_value", label=label),
        Message("reason_value_too_low", label=label),
        Message("reason_value_too_high", label=label),
        Message("reason_adverse_value", label=label),
        Message("reason_unexpected_missing_value", label=label),
        Message("reason_implausible_number", label=label),
        Message("reason_unseen_category", label=label),
        Message("reason_rule_unchecked", label=label),
    )
    return [message.render(language) for message in messages] + [
        rule.text.get(language) or rule_matched
        for rule in engine.policy.rules
        if rule.code == reason["code"]
    ]
