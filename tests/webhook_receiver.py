"""A loopback webhook receiver, which verifies each request with the standardwebhooks library.

As a program, it takes a port, a secret and a file, to which it appends each message.
"""

import json
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from standardwebhooks import Webhook, WebhookVerificationError

from tests.harness import assert_status, wait_until


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        receiver.request_count += 1
        body = self.rfile.read(int(self.headers["content-length"]))
        try:
            message = Webhook(receiver.secret).verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_error(401)
            return
        assert message["id"] == self.headers["webhook-id"]
        receiver.store_message(message)
        with suppress(OSError):
            receiver.respond(self.wfile)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Serves within its block. Set `respond` to a function that writes another response."""

    request_queue_size = 64

    def __init__(self, port=0, secret="whsec_dW5rbm93bg==", tls_context=None):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}/hook"
        self.secret, self.messages, self.request_count = secret, [], 0
        self.stop_event = threading.Event()
        self.set_status(204)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.stop_event.set()
        self.shutdown()
        self.server_close()

    def set_status(self, status, headers=""):
        response = f"HTTP/1.1 {status} Test\r\n{headers}Content-Length: 0\r\n\r\n".encode()
        self.respond = lambda stream: stream.write(response)

    def store_message(self, message):
        self.messages.append(message)

    def subscribe(self, admin, *events, **options):
        """Create a webhook to this receiver with the HTTP client `admin`, and return its path."""
        body = {"url": self.url, "events": events or ["decision.reviewed"], **options}
        webhook = assert_status(admin.post("/admin/webhooks", json=body), 201)
        self.secret = webhook["secret"]
        return f"/admin/webhooks/{webhook['id']}"

    def wait_for_messages(self, message_count):
        wait_until(lambda: len(self.messages) >= message_count)
        return self.messages


if __name__ == "__main__":
    port, secret, output_path = sys.argv[1:]
    with Path(output_path).open("ab", buffering=0) as output_file:
        receiver = Receiver(int(port), secret)
        receiver.store_message = lambda item: output_file.write(f"{json.dumps(item)}\n".encode())
        receiver.serve_forever()
