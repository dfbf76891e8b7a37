"""The fixture files: a database written by the released code, and its recorded HTTP exchanges."""

import base64
import json
import lzma
from pathlib import Path

DATABASE_PATH = Path(__file__).with_name("revision-0001.sqlite.xz")
EXCHANGES_PATH = Path(__file__).with_name("revision-0001.exchanges.json.xz")
ENVIRONMENT_ADMIN_KEY = "admin-key-of-the-released-fixture"


def extract_database(target_path):
    target_path.parent.mkdir(parents=True, exist_ok=True)
    target_path.write_bytes(lzma.decompress(DATABASE_PATH.read_bytes()))
    return target_path


def load_exchanges():
    return json.loads(lzma.decompress(EXCHANGES_PATH.read_bytes()))


def send_request(client, request):
    """Send a recorded `request` with its original headers and body bytes."""
    return client.request(
        request["method"],
        request["url"],
        headers=request["headers"],
        content=base64.b64decode(request["body_base64"]),
    )
