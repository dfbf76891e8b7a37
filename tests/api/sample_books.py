"""Loan books from `loandesk.sample_data`, and conversion between CSV text and rows."""

import csv
import io
from functools import cache

from loandesk.sample_data import SAMPLE_SPEC, write_sample

# A linear fit is quicker than the default, and the learner is not these tests' subject.
LINEAR_SAMPLE_SPEC = {**SAMPLE_SPEC, "options": {"shape": "linear"}}


@cache
def generate_sample_book(row_count, seed=0, drift=0.0):
    output = io.StringIO()
    write_sample(output, row_count, seed, drift)
    return output.getvalue()


def generate_sample_rows(row_count, seed=0, drift=0.0):
    return parse_csv(generate_sample_book(row_count, seed, drift))


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def format_csv(rows):
    output = io.StringIO()
    writer = csv.DictWriter(output, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()
