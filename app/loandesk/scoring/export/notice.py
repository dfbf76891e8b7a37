"""The statement that every export carries. It is in English, like the identifiers around it."""

POLICY_NOTICE = (
    "This is the model alone. The policy (threshold, rules, grades and offers) is not in it, so "
    "it gives scores and not decisions."
)
