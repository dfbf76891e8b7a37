"""Schemathesis, over the whole OpenAPI document."""

import subprocess
import sys
from pathlib import Path

from tests.faults.load import IS_FULL_RUN

CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


def test_no_response_is_5xx_or_violates_its_schema(start_server, tmp_path):
    # A key that the requests cannot revoke.
    server = start_server(admin_key="an-admin-key-for-tests-only")
    decision = server.score("salary-experience", {"salary": 5, "experience": 0.5})
    # With these, requests reach past the first "not found".
    (tmp_path / "schemathesis.toml").write_text(
        f'[[operations]]\ninclude-path-regex = "^/decisions/"\n'
        f'parameters = {{ "path.id" = "{decision["id"]}" }}\n'
        f'[[operations]]\ninclude-path-regex = "/(vers|polic|monitor|compare|live|activate)"\n'
        f'parameters = {{ "path.name" = "savings-assets-income" }}\n'
    )
    run = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{server.url}/openapi.json", "--checks", CHECKS),
            *("--header", f"Authorization: Bearer {server.admin_key}"),
            *("--phases", "examples,coverage,fuzzing" if IS_FULL_RUN else "examples,fuzzing"),
            *("--max-examples", "100" if IS_FULL_RUN else "10", "--seed", "0"),
            *("--generation-database", "none", "--suppress-health-check", "all"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    print(run.stdout[-6000:] if run.returncode else run.stdout[-300:])
    assert run.returncode == 0
    assert '"level":"error"' not in server.log
