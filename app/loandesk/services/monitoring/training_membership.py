"""Detection of the recorded loans that a version was trained on, and so cannot be measured on."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from loandesk.artifact import ModelArtifact
from loandesk.inputs.references import HASH_BYTES
from loandesk.store import books, recorded_loans
from loandesk.store.database import Database
from loandesk.store.models import VersionRow
from loandesk.store.recorded_loans import ApplicantRow

_HASH_DTYPE = f"S{HASH_BYTES}"


class TrainingMembership:
    def __init__(self, database: Database, version: VersionRow, artifact: ModelArtifact) -> None:
        self._database = database
        self._model = version.model
        self._outcomes_until = artifact.outcomes_until
        self.trained_at = version.created_at
        self.has_ids = artifact.id_column is not None
        with database.read() as transaction:
            self._is_book_stored = books.is_book_stored(transaction, version.book)
            hashes = bytearray().join(books.get_reference_hashes(transaction, version.book))
        self._book_hashes = np.frombuffer(hashes, _HASH_DTYPE)
        self._book_hashes.sort()

    def contains_loans(self, loans: Sequence[ApplicantRow]) -> list[bool]:
        """Return one bool per item of `loans`: True if it may be in the version's training data."""
        hashes = [loan.reference_hash for loan in loans if loan.reference_hash]
        search, keys = self._book_hashes.searchsorted, np.array(hashes, _HASH_DTYPE)
        is_in_book = search(keys, "right") > search(keys, "left")
        trained_hashes = set(compress(hashes, is_in_book.tolist()))
        if until := self._outcomes_until:
            with self._database.read() as transaction:
                trained_hashes |= recorded_loans.filter_reported_references(
                    transaction, hashes, self._model, until
                )
        # The ids of a deleted book are unknown, so any earlier loan may have been in it.
        are_ids_lost = self.has_ids and not self._is_book_stored
        return [
            loan.reference_hash in trained_hashes
            or bool(until and loan.first_reported_at and loan.first_reported_at < until)
            or (are_ids_lost and loan.created_at < self.trained_at)
            for loan in loans
        ]
