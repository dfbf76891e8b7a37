"""Summaries of repeated measurements, and their output as Markdown tables."""

from statistics import median
from typing import NamedTuple


class Measurement(NamedTuple):
    """The median and best of repeated samples. On a shared host, the best has least noise."""

    median: float
    best: float

    @classmethod
    def from_samples(cls, samples, select_best=min):
        return cls(median(samples), select_best(samples))

    def __truediv__(self, other):
        return Measurement(self.median / other.median, self.best / other.best)

    def __format__(self, format_spec):
        return f"{self.median:{format_spec}} (best {self.best:{format_spec}})"


def print_header(*cells):
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|", flush=True)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
