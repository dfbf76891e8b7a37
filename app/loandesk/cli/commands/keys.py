"""The `keys` subcommands. Only `create` prints a secret."""

from typing import Annotated

from typer import Argument, Option, Typer

from loandesk.cli import options, terminal
from loandesk.cli.connection import open_client
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.admin import ApiKey
from loandesk.schemas.common import Role

app = Typer(help="Manage API keys and console sessions.")
_KeyIdArgument = Annotated[str, Argument(metavar="ID", help="An id from `loandesk keys list`.")]


@app.command("list")
def list_keys(as_json: options.JsonFlag = False) -> None:
    """List every key, including revoked keys."""
    with open_client() as client:
        keys = list(client.keys())
    if as_json:
        return terminal.print_json(keys)
    rows = [
        (
            key["id"],
            key["name"],
            key["role"],
            _format_limits(key),
            key["last_used_at"],
            key["revoked_at"],
        )
        for key in keys
    ]
    header = "Id", "Name", "Role", "Limits", "Last used (UTC)", "Revoked (UTC)"
    return terminal.print_table(header, rows)


@app.command("create")
def create_key(
    name: Annotated[str, Argument(metavar="NAME", help="The user or system that holds the key.")],
    role: Annotated[
        Role, Option(metavar=options.format_choices(Role), help="Determines the key's permissions.")
    ],
    replaces: Annotated[
        str | None, Option(metavar="ID", help="An older key, whose decisions this key inherits.")
    ] = None,
    inherit_limits: Annotated[
        bool, Option(help="Take each limit that is not given from the key in --replaces.")
    ] = True,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="MODEL", help="Limit the key to this model. Repeatable."),
    ] = None,
    expires_at: options.ExpiresAtOption = None,
    rate_limit: Annotated[
        float | None, Option(help="Requests a second, for each worker process.")
    ] = None,
    idempotency_key: Annotated[
        str | None, Option(help="A repeat with the same value creates no second key.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Create a key and print its secret, which cannot be retrieved later."""
    with open_client() as client:
        key = client.create_key(
            name,
            role,
            replaces=replaces,
            models=models or None,
            expires_at=expires_at,
            rate_limit=rate_limit,
            inherit_limits=inherit_limits,
            idempotency_key=idempotency_key,
        )
    if as_json:
        return terminal.print_json(key)
    terminal.print_notice(Message("key_secret_follows", id=key["id"]))
    return print(key["key"])


@app.command("revoke")
def revoke_key(key_id: _KeyIdArgument, as_json: options.JsonFlag = False) -> None:
    """Revoke a key permanently."""
    _check_key_id(key_id)
    with open_client() as client:
        key = client.revoke_key(key_id)
    return terminal.print_json(key) if as_json else terminal.print_line(f"Revoked '{key['name']}'.")


@app.command("end-sessions")
def end_sessions(key_id: _KeyIdArgument, as_json: options.JsonFlag = False) -> None:
    """End every console session of a key or a single sign-on user."""
    _check_key_id(key_id)
    with open_client() as client:
        result = client.end_sessions(key_id)
    if as_json:
        return terminal.print_json(result)
    return terminal.print_line(f"Sessions ended: {result['sessions']}.")


def _check_key_id(key_id: str) -> None:
    # A secret passed as the id would be sent in the URL, which proxies log.
    if key_id.startswith("ld_"):
        raise InvalidInput(Message("secret_passed_as_key_id"))


def _format_limits(key: ApiKey) -> str:
    limits = list(key["models"] or ())
    if key["single_sign_on"]:
        limits.append("single sign-on only")
    if key["rate_limit"]:
        limits.append(f"{key['rate_limit']:g}/s")
    if key["expires_at"]:
        limits.append(f"until {key['expires_at']:%Y-%m-%d %H:%M} UTC")
    return ", ".join(limits)


options.set_default_command(app, list_keys)
