"""Settings, read from LOANDESK_* environment variables. docs/operations.md describes each."""

import json
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from loandesk.inputs.limits import Limits

type _ConsoleRole = Literal["client", "reviewer", "analyst", "auditor", "admin"]
_MIN_ADMIN_KEY_LENGTH = 16
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def _decode_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LOANDESK_", env_ignore_empty=True, frozen=True)

    database_url: str = "sqlite:///data/loandesk.db"
    admin_key: SecretStr | None = None
    starter_models: bool = True
    require_second_approver: bool = False
    retention_days: int | None = Field(None, ge=1, le=36_500)
    log_every_request: bool = False

    # A scheme, a path or a wildcard would never match.
    webhook_hosts: str = Field("", pattern=r"^[^/*]*$")
    webhook_timeout_seconds: float = Field(10, gt=0, le=60)

    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_groups_claim: str = "groups"
    # Decoded by a validator, so that invalid JSON is reported like any other invalid value.
    oidc_roles: Annotated[dict[str, _ConsoleRole], NoDecode, BeforeValidator(_decode_json)] = {}

    max_applicant_bytes: PositiveInt = 2**20
    max_file_bytes: PositiveInt = Limits.file_bytes
    max_json_bytes: PositiveInt = 2**27
    max_book_rows: PositiveInt = Limits.rows
    max_batch_rows: PositiveInt = 1_000_000
    max_columns: PositiveInt = Limits.columns
    max_waiting_decisions: PositiveInt = 10_000
    max_training_seconds: PositiveFloat = 3600

    @field_validator("admin_key")
    @classmethod
    def _check_admin_key_length(cls, key: SecretStr | None) -> SecretStr | None:
        # Failed authentications are not rate limited, so a short key could be guessed.
        if key and len(key) < _MIN_ADMIN_KEY_LENGTH:
            raise ValueError(f"the key must have at least {_MIN_ADMIN_KEY_LENGTH} characters")
        return key

    @field_validator("oidc_issuer")
    @classmethod
    def _check_issuer_scheme(cls, issuer: str | None) -> str | None:
        url = urlsplit(issuer or "")
        is_loopback = url.scheme == "http" and url.hostname in _LOOPBACK_HOSTS
        if issuer and not is_loopback and not (url.scheme == "https" and url.hostname):
            raise ValueError("the issuer must be an https URL, or an http URL on localhost")
        return issuer

    @field_validator("oidc_client_id", "oidc_roles")
    @classmethod
    def _check_set_with_issuer(cls, value: object, info: ValidationInfo) -> object:
        if bool(value) != bool(info.data.get("oidc_issuer")):
            raise ValueError("this variable and LOANDESK_OIDC_ISSUER must be set together")
        return value

    @property
    def book_limits(self) -> Limits:
        return Limits(self.max_file_bytes, self.max_book_rows, self.max_columns)

    @property
    def batch_limits(self) -> Limits:
        return Limits(self.max_file_bytes, self.max_batch_rows, self.max_columns)
