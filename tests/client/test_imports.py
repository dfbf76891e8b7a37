import subprocess
import sys

import pytest

SERVER_MODULES = {
    "fastapi",
    "starlette",
    "uvicorn",
    "sqlalchemy",
    "numpy",
    "polars",
    "babel",
    "loandesk.services",
}


@pytest.mark.parametrize(
    ("statement", "forbidden_modules"),
    [
        ("import loandesk", {"httpx", "tenacity", "pydantic"}),
        ("from loandesk import Client", {"pydantic"}),
        ("import loandesk.cli.main", {"httpx", "tenacity", "rich", "pydantic"}),
        (
            "from loandesk.cli.main import app; app(['--help'], standalone_mode=False)",
            {"httpx", "tenacity"},
        ),
    ],
)
def test_import_loads_no_unneeded_modules(statement, forbidden_modules):
    script = f"{statement}; import sys; print(*sys.modules)"
    stdout = subprocess.check_output([sys.executable, "-c", script], text=True)
    loaded_modules = set(stdout.splitlines()[-1].split())
    assert "loandesk" in loaded_modules
    assert not loaded_modules & (SERVER_MODULES | forbidden_modules)
