"""The console's cookies. The session cookie holds a session token, and never an API key."""

import secrets
from dataclasses import dataclass, field
from typing import Self

from fastapi import Request, Response
from itsdangerous import BadData, URLSafeTimedSerializer

from loandesk.services.sessions import SESSION_LIFETIME_SECONDS

SESSION_COOKIE = "loandesk_session"


@dataclass(frozen=True)
class Session:
    # None before sign-in. The cookie still exists, so that the sign-in form has a CSRF token.
    token: str | None = None
    csrf_token: str = field(default_factory=lambda: secrets.token_urlsafe(24))

    @classmethod
    def from_cookie(cls, cookie: str, secret: bytes) -> Self:
        """Return the session in `cookie`, or a new one if it is empty, altered or expired."""
        serializer = create_cookie_serializer(secret, SESSION_COOKIE)
        try:
            return cls(*serializer.loads(cookie, max_age=SESSION_LIFETIME_SECONDS))
        except BadData:
            return cls()

    def to_cookie(self, secret: bytes) -> str:
        return create_cookie_serializer(secret, SESSION_COOKIE).dumps([self.token, self.csrf_token])

    def has_csrf_token(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(errors="replace"), self.csrf_token.encode())


def create_cookie_serializer(secret: bytes, cookie_name: str) -> URLSafeTimedSerializer:
    """Return a serializer whose signatures are valid only for `cookie_name`."""
    signer_options = {"key_derivation": "hmac", "digest_method": "sha256"}
    return URLSafeTimedSerializer(secret, salt=cookie_name, signer_kwargs=signer_options)


def is_https_request(request: Request) -> bool:
    # The header needs no trusted proxy: a client that forges it only breaks its own sign-in.
    return request.headers.get("x-forwarded-proto", "").startswith("https")


def set_cookie(request: Request, response: Response, name: str, value: str, max_age: int) -> None:
    secure = is_https_request(request)
    response.set_cookie(
        name, value, max_age, path="/console", secure=secure, httponly=True, samesite="lax"
    )
