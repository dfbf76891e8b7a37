import json
import os
import sys
from typing import NamedTuple
from unittest.mock import Mock

import pytest

from loandesk.cli import terminal
from loandesk.cli.main import main
from loandesk.messages import Message


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str
    # The message that was printed as an error, if any.
    error: Message | None

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def run_cli(server, tmp_path, monkeypatch, capsys):
    """Return a function that runs `loandesk` in this process, for speed, against `server`.

    The function asserts `exit_code`. Its other keywords set LOANDESK_* environment variables.
    """
    for name in [name for name in os.environ if name.startswith("LOANDESK_")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, exit_code=0, **settings):
        settings = {"url": server.url, "key": server.admin_key, "retry_seconds": 0, **settings}
        print_error = Mock(wraps=terminal.print_error)
        with monkeypatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(f"LOANDESK_{name.upper()}", str(value))
            patch.setattr(sys, "argv", ["loandesk", *map(str, arguments)])
            # typer replaces the hook; this restores it afterwards.
            patch.setattr(sys, "excepthook", sys.excepthook)
            patch.setattr(terminal, "print_error", print_error)
            with pytest.raises(SystemExit) as raised:
                main()
        error = print_error.call_args.args[0] if print_error.called else None
        result = CommandResult(raised.value.code, *capsys.readouterr(), error)
        assert result.exit_code == exit_code, result
        assert server.admin_key not in result.stdout + result.stderr
        return result

    return run_command
