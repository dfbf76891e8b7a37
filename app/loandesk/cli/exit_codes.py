"""Exit codes, and the conversion of a problem to an error line and an exit code."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import typer

from loandesk import problems
from loandesk.cli import terminal
from loandesk.messages import Language


class ExitCode(IntEnum):
    # The command completed, with row errors, findings or differences.
    COMPLETED_WITH_ERRORS = 1
    INVALID_INPUT = 2
    ACCESS_DENIED = 3
    NOT_FOUND = 4
    CONFLICT = 5
    UNAVAILABLE = 6
    UNCONFIRMED = 7
    SERVER_ERROR = 8


@contextmanager
def exit_on_problem(language: Language | None) -> Iterator[None]:
    """If the block raises a Problem, print it in `language` and exit with its exit code."""
    try:
        yield
    except problems.Problem as problem:
        terminal.print_error(problem.message, language)
        raise typer.Exit(_get_exit_code(problem)) from None


def _get_exit_code(problem: problems.Problem) -> ExitCode:
    from loandesk.client import ServerFault, Unconfirmed

    exit_codes: dict[type, ExitCode] = {
        problems.Unauthenticated: ExitCode.ACCESS_DENIED,
        problems.Forbidden: ExitCode.ACCESS_DENIED,
        problems.NotFound: ExitCode.NOT_FOUND,
        problems.Conflict: ExitCode.CONFLICT,
        problems.Unavailable: ExitCode.UNAVAILABLE,
        Unconfirmed: ExitCode.UNCONFIRMED,
        ServerFault: ExitCode.SERVER_ERROR,
    }
    matches = (exit_codes[cls] for cls in type(problem).__mro__ if cls in exit_codes)
    return next(matches, ExitCode.INVALID_INPUT)
