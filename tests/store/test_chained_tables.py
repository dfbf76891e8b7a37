"""Every column of a chained table is either covered by the hash chain or explicitly exempt."""

import pytest

from loandesk.store.chained_tables import CHAINED_TABLES


@pytest.mark.parametrize("table_name", CHAINED_TABLES)
def test_every_column_is_covered_or_exempt(table_name):
    chained = CHAINED_TABLES[table_name]
    listed = [*chained.immutable, *chained.erasable, *chained.replaceable, *chained.exempt]
    expected = [column.name for column in chained.table.c if not column.primary_key]
    assert sorted(listed) == sorted(expected), "See 'A column' in docs/design.md."
