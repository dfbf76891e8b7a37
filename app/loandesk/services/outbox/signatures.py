"""Secrets and signatures, as Standard Webhooks specifies them."""

import hashlib
import hmac
from base64 import b64encode


def derive_signing_key(installation_secret: bytes, webhook_id: str) -> bytes:
    """Return the key of `webhook_id`. It is derived, so no query or row holds it."""
    return hashlib.blake2b(
        webhook_id.encode(), key=installation_secret, digest_size=32, person=b"webhook"
    ).digest()


def format_secret(signing_key: bytes) -> str:
    return f"whsec_{b64encode(signing_key).decode()}"


def build_signature_headers(
    signing_key: bytes, message_id: str, unix_time: int, body: bytes
) -> dict[str, str]:
    signature = hmac.digest(signing_key, f"{message_id}.{unix_time}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(unix_time),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
