"""Single sign-on: maps the user whom an identity provider has authenticated to a principal."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from loandesk.messages import Message
from loandesk.problems import Forbidden, Unauthenticated
from loandesk.schemas.common import Role
from loandesk.services.access import AccessService
from loandesk.services.permissions import Principal
from loandesk.settings import Settings

# A user whose groups map to several roles gets the first of these.
_ROLE_PRECEDENCE: tuple[Role, ...] = ("admin", "analyst", "reviewer", "auditor", "client")
_NAME_CLAIMS = ("email", "preferred_username", "name", "sub")
_MAX_NAME_LENGTH = 100

_generate_secret = partial(secrets.token_urlsafe, 32)


@dataclass(frozen=True)
class SignInAttempt:
    """What the browser keeps between the redirect to the provider and the callback."""

    redirect_uri: str
    next_url: str
    state: str = field(default_factory=_generate_secret)
    nonce: str = field(default_factory=_generate_secret)
    code_verifier: str = field(default_factory=_generate_secret)


class SingleSignOnService:
    def __init__(self, access: AccessService, settings: Settings) -> None:
        from loandesk.services.oidc import OidcClient

        assert settings.oidc_issuer
        assert settings.oidc_client_id
        secret = (
            settings.oidc_client_secret.get_secret_value() if settings.oidc_client_secret else None
        )
        self._client = OidcClient(settings.oidc_issuer, settings.oidc_client_id, secret)
        self._access = access
        self._groups_claim = settings.oidc_groups_claim
        self._roles_by_group = settings.oidc_roles

    def build_authorization_url(self, attempt: SignInAttempt) -> str:
        return self._client.build_authorization_url(
            attempt.redirect_uri, attempt.state, attempt.nonce, attempt.code_verifier
        )

    def complete_sign_in(self, attempt: SignInAttempt, state: str, code: str | None) -> Principal:
        """Return the user's principal, given the `state` and `code` of the provider's callback."""
        if not secrets.compare_digest(state.encode(errors="replace"), attempt.state.encode()):
            raise Unauthenticated(Message("sso_state_invalid"))
        if code is None:
            raise Unauthenticated(Message("sso_denied"))
        identity = self._client.exchange_code(
            code, attempt.redirect_uri, attempt.nonce, attempt.code_verifier
        )
        claims = identity.claims
        if _find_claim(claims, self._groups_claim) is None:
            claims = self._client.fetch_user_info(identity) | claims
        subject = f"{claims['iss']} {claims['sub']}"
        return self._access.register_user(subject, _get_user_name(claims), self._get_role(claims))

    def _get_role(self, claims: Mapping[str, Any]) -> Role:
        value = _find_claim(claims, self._groups_claim)
        groups = value if isinstance(value, list) else [value]
        roles = [role for group, role in self._roles_by_group.items() if group in groups]
        if not roles:
            raise Forbidden(Message("sso_user_unmapped"))
        return min(roles, key=_ROLE_PRECEDENCE.index)


def _find_claim(claims: Mapping[str, Any], name: str) -> object:
    """Return the claim `name`, which may be a dotted path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    parent_name, _, child_name = name.partition(".")
    parent = claims.get(parent_name)
    return _find_claim(parent, child_name) if isinstance(parent, dict) else None


def _get_user_name(claims: Mapping[str, Any]) -> str:
    name = next(str(claims[claim]) for claim in _NAME_CLAIMS if claims.get(claim))
    return "".join(filter(str.isprintable, name))[:_MAX_NAME_LENGTH]
