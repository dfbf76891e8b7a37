import os
import re
import shlex
import subprocess
from pathlib import Path

from loandesk.cli.exit_codes import ExitCode
from tests.harness import LOANDESK_COMMAND, PROJECT_ROOT, build_environment

MANUAL = (PROJECT_ROOT / "docs/cli.md").read_text("utf-8")


def test_documented_examples_run(server, run_cli):
    Path("admin.key").write_text(server.admin_key)
    environment = build_environment(url=server.url, key_file="admin.key")
    environment["PATH"] = f"{Path(LOANDESK_COMMAND).parent}{os.pathsep}{os.environ['PATH']}"

    def run_shell_line(line):
        # A subprocess for every line would take several times as long.
        if re.fullmatch(r"loandesk [^|>]*", line):
            return run_cli(*shlex.split(line)[1:]).stdout
        return subprocess.check_output(["sh", "-ec", line], env=environment, text=True)

    lines = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.S)).splitlines()
    stdout = "".join(map(run_shell_line, lines))
    for expected_output in re.findall(r"```text\n(.*?)```", MANUAL, re.S):
        assert expected_output in stdout
    assert "Of 400 applicants replayed" in stdout

    # The examples score a sample that was generated with --drift.
    findings = run_cli("monitor", "personal", "--check", exit_code=1).stdout.split("\n\n")[1]
    assert "income" in findings
    assert "0 decisions" in run_cli("monitor", "personal", "--check", "--to", "2020-01-01").stdout


def test_every_exit_code_is_documented():
    assert {*map(int, re.findall(r"^\| (\d+) \|", MANUAL, re.M))} == {0, *ExitCode, 130}
