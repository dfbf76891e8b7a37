"""An OpenID Connect client for the authorization code flow with PKCE.

Authlib is slow to import, so this module is imported only if single sign-on is configured.
"""

import logging
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

import httpx
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from pydantic import BaseModel, ValidationError

from loandesk.messages import Message
from loandesk.problems import Unauthenticated, Unavailable

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_CLOCK_SKEW_SECONDS = 30
# Asymmetric algorithms only, which excludes unsigned tokens.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]


class _ProviderMetadata(BaseModel):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    scopes_supported: list[str] = []
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


class _TokenResponse(BaseModel):
    id_token: str
    access_token: str


class _JsonWebKeySet(BaseModel):
    keys: list[Any]


class _UserInfo(BaseModel, extra="allow"):
    sub: str


@dataclass(frozen=True)
class Identity:
    """The claims of a validated ID token, and the access token that was issued with it."""

    claims: dict[str, Any]
    access_token: str


class OidcClient:
    def __init__(self, issuer: str, client_id: str, client_secret: str | None) -> None:
        self._issuer = issuer
        self._client_id = client_id
        self._client_secret = client_secret
        # The system's trust store, which is where an internal certificate authority is installed.
        self._ssl_context = ssl.create_default_context()
        self._metadata: _ProviderMetadata | None = None

    def build_authorization_url(
        self, redirect_uri: str, state: str, nonce: str, code_verifier: str
    ) -> str:
        metadata = self._get_metadata()
        scopes = ["openid", "profile", "email"]
        if "groups" in metadata.scopes_supported:
            scopes.append("groups")
        url: str = prepare_grant_uri(
            metadata.authorization_endpoint,
            self._client_id,
            "code",
            redirect_uri,
            scopes,
            state,
            nonce=nonce,
            code_challenge=create_s256_code_challenge(code_verifier),
            code_challenge_method="S256",
        )
        return url

    def exchange_code(
        self, code: str, redirect_uri: str, nonce: str, code_verifier: str
    ) -> Identity:
        """Return the identity for `code`, or raise `Unauthenticated` if its ID token is invalid."""
        metadata = self._get_metadata()
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": redirect_uri,
            "code_verifier": code_verifier,
        }
        auth = None
        if not self._client_secret:
            form["client_id"] = self._client_id
        elif "client_secret_basic" in metadata.token_endpoint_auth_methods_supported:
            # RFC 6749 section 2.3.1 requires form encoding inside HTTP Basic.
            auth = quote_plus(self._client_id), quote_plus(self._client_secret)
        else:
            form |= {"client_id": self._client_id, "client_secret": self._client_secret}
        tokens = self._fetch_json(
            _TokenResponse, "POST", metadata.token_endpoint, data=form, auth=auth
        )
        return Identity(self._validate_id_token(tokens, nonce), tokens.access_token)

    def fetch_user_info(self, identity: Identity) -> dict[str, Any]:
        """Return the claims of the UserInfo endpoint, or no claims if the provider has none."""
        url = self._get_metadata().userinfo_endpoint
        if url is None:
            return {}
        headers = {"Authorization": f"Bearer {identity.access_token}"}
        user_info = self._fetch_json(_UserInfo, "GET", url, headers=headers)
        if user_info.sub != identity.claims["sub"]:
            raise _report_invalid_token("UserInfo has a different 'sub'")
        return user_info.model_dump()

    def _validate_id_token(self, tokens: _TokenResponse, nonce: str) -> dict[str, Any]:
        metadata = self._get_metadata()
        # Fetched for each sign-in, so that key rotation needs no cache invalidation.
        key_set = self._fetch_json(_JsonWebKeySet, "GET", metadata.jwks_uri)
        options: Any = {
            "iss": {"essential": True, "value": metadata.issuer},
            "aud": {"essential": True, "value": self._client_id},
            "sub": {"essential": True},
        }
        parameters = {
            "nonce": nonce,
            "client_id": self._client_id,
            "access_token": tokens.access_token,
        }
        # Some providers add private header parameters.
        registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            public_keys = KeySet.import_key_set({"keys": key_set.keys})
            token = jwt.decode(tokens.id_token, public_keys, registry=registry)
            claims = CodeIDToken(token.claims, token.header, options, parameters)
            claims.validate(leeway=_CLOCK_SKEW_SECONDS)
        except JoseError as error:
            raise _report_invalid_token(str(error).removesuffix(": ")) from None
        except ValueError:
            raise _report_invalid_token("malformed token or key set") from None
        return dict(claims)

    def _get_metadata(self) -> _ProviderMetadata:
        """Return the discovery document. It is fetched lazily, so an outage cannot stop a start."""
        if self._metadata is None:
            issuer = self._issuer.removesuffix("/")
            url = f"{issuer}/.well-known/openid-configuration"
            metadata = self._fetch_json(_ProviderMetadata, "GET", url)
            if metadata.issuer.removesuffix("/") != issuer:
                raise _report_provider_failure(url, f"its issuer is {metadata.issuer}")
            self._metadata = metadata
        return self._metadata

    def _fetch_json[T: BaseModel](
        self, schema: type[T], method: str, url: str, **options: Any
    ) -> T:
        try:
            response = httpx.request(
                method, url, timeout=_TIMEOUT_SECONDS, verify=self._ssl_context, **options
            )
            return schema.model_validate_json(response.raise_for_status().content)
        except httpx.HTTPStatusError as error:
            raise _report_provider_failure(url, f"HTTP {error.response.status_code}") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _report_provider_failure(url, str(error) or type(error).__name__) from None
        except ValidationError:
            # The error's text would quote tokens.
            raise _report_provider_failure(url, "malformed response") from None


def _report_invalid_token(cause: str) -> Unauthenticated:
    logger.warning("An ID token was rejected: %s", cause)
    return Unauthenticated(Message("sso_token_invalid", cause=cause))


def _report_provider_failure(url: str, cause: str) -> Unavailable:
    logger.error("The request to the identity provider at %s failed: %s", url, cause)
    return Unavailable(Message("sso_provider_failed", cause=cause))
