"""Load the released database at revision 0001, without migrating it."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
from sqlalchemy import MetaData, NullPool, create_engine, func, select

from tests.harness import PROJECT_ROOT, build_environment
from tests.released.fixture import extract_database


def load_released_database(directory, postgresql_url=None):
    """Return the URL of the loaded data: `postgresql_url` if given, else a file in `directory`."""
    sqlite_path = extract_database(directory / "released.db")
    if postgresql_url is None:
        return f"sqlite:///{sqlite_path}"
    subprocess.run(
        [sys.executable, "-m", "alembic", "upgrade", "0001"],
        cwd=PROJECT_ROOT,
        env=build_environment(database_url=postgresql_url),
        check=True,
    )
    with closing(sqlite3.connect(sqlite_path)) as source, psycopg.connect(postgresql_url) as target:
        # SQLite stores UTC timestamps without an offset.
        target.execute("SET TIME ZONE 'UTC'")
        for table in reflect_tables(create_engine(f"sqlite:///{sqlite_path}", poolclass=NullPool)):
            columns = ", ".join(f'"{column.name}"' for column in table.columns)
            # COPY takes the stored JSON text as it is, with no parsing in between.
            with target.cursor().copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
                for row in source.execute(f"SELECT {columns} FROM {table.name}"):
                    copy.write_row(row)
    return postgresql_url


def reflect_tables(engine):
    """Return the data tables, each after those that it refers to."""
    metadata = MetaData()
    metadata.reflect(engine)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def count_rows(database_url):
    engine = create_engine(database_url, poolclass=NullPool)
    with engine.connect() as connection:
        return {
            table.name: connection.scalar(select(func.count()).select_from(table))
            for table in reflect_tables(engine)
        }
