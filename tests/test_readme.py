"""The README's examples print the output that it shows."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.harness import LOANDESK_COMMAND, PROJECT_ROOT, build_environment

EXAMPLE_PATTERN = re.compile(r"```sh\n(.*?)```\s+```(json|text)\n(.*?)```", re.DOTALL)


def is_json_superset(actual, expected):
    """Return whether `actual` equals `expected`, ignoring additional object members."""
    if isinstance(expected, dict):
        return all(is_json_superset(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            map(is_json_superset, actual, expected, strict=True)
        )
    return actual == expected


def test_examples_print_the_documented_output(start_server):
    server = start_server()
    shutil.copytree(PROJECT_ROOT / "examples", server.directory / "examples")
    search_path = f"{Path(LOANDESK_COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    environment = build_environment(url=server.url) | {"PATH": search_path, "no_proxy": "127.0.0.1"}
    readme = (PROJECT_ROOT / "README.md").read_text("utf-8")
    examples = EXAMPLE_PATTERN.findall(readme)
    assert len(examples) == readme.count("```sh") > 0
    for commands, output_format, excerpt in examples:
        output = subprocess.check_output(
            ["sh", "-ec", commands.replace("http://127.0.0.1:8000", server.url)],
            cwd=server.directory,
            env=environment,
            encoding="utf-8",
        )
        if output_format == "json":
            assert is_json_superset(json.loads(output), json.loads(excerpt)), output
        else:
            assert set(excerpt.splitlines()) <= set(output.splitlines()), output
