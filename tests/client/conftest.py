from contextlib import ExitStack

import pytest

from loandesk import Client


@pytest.fixture
def create_client(server):
    """Return a factory of clients for `server`, which are closed after the test."""
    with ExitStack() as stack:
        yield lambda key=None, **options: stack.enter_context(
            Client(server.url, key or server.admin_key, **{"timeout": 300, **options})
        )


@pytest.fixture
def client(create_client):
    return create_client()
