"""The expression language of derived inputs, rules and limits: scalar SQL over an applicant."""
