"""The tutorial's commands print the output that it shows."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.harness import LOANDESK_COMMAND, PROJECT_ROOT, build_environment, skip_or_fail

# Captures a block of commands, and its expected output if the tutorial shows one.
STEP_PATTERN = re.compile(r"```sh\n(.*?)```\n(?:```json\n(.*?)```)?", re.DOTALL)
STEP_SEPARATOR = "--- next step ---"


def test_commands_print_the_documented_output(start_server):
    if not all(map(shutil.which, ("bash", "curl", "jq"))):
        skip_or_fail("bash, curl and jq")
    server = start_server()
    steps = STEP_PATTERN.findall((PROJECT_ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))
    script = f"echo '{STEP_SEPARATOR}'\n".join(commands for commands, _ in steps)
    search_path = f"{Path(LOANDESK_COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=server.directory,
        env=build_environment(url=server.url) | {"PATH": search_path, "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert sum(bool(expected_output) for _, expected_output in steps) >= 10
    outputs = result.stdout.split(f"{STEP_SEPARATOR}\n")
    for (commands, expected_output), output in zip(steps, outputs, strict=True):
        assert not expected_output or output == expected_output, commands
