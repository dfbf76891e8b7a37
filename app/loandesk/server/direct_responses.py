"""A uvicorn protocol that can send a whole JSON response in one write.

Through ASGI, uvicorn checks each header and sends two packets, which costs more than a decision.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from loandesk.server.upgrade_offers import UpgradeIgnoringProtocol

# The key of `write_json_response` in a request's state. It is absent under other ASGI servers.
WRITE_RESPONSE_KEY = "write_json_response"

_RESPONSE_FORMAT = (
    b"HTTP/1.1 200 OK\r\n%scontent-type: application/json\r\ncontent-length: %d\r\n"
    b"x-request-id: %s\r\n\r\n%s"
)


class DirectResponseProtocol(UpgradeIgnoringProtocol):
    # With pipelining, `cycle` is the last request received, and not the one being served.
    _active_cycle: RequestResponseCycle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.app_state = {**self.app_state, WRITE_RESPONSE_KEY: self.write_json_response}
        super().connection_made(transport)

    def write_json_response(self, request_id: bytes, body: bytes) -> bool:
        """Respond with status 200 and `body`, or return False if the caller must use ASGI."""
        cycle = self._active_cycle
        # uvicorn reports a disconnect only to the last of a connection's pipelined requests.
        cycle.disconnected |= self.transport.is_closing()
        if cycle.disconnected or self.flow.write_paused or not cycle.keep_alive:
            return False
        cycle.response_started = cycle.response_complete = True
        default_headers = b"".join([b"%s: %s\r\n" % header for header in cycle.default_headers])
        self.transport.write(_RESPONSE_FORMAT % (default_headers, len(body), request_id, body))
        self.on_response_complete()
        return True

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._active_cycle = cycle
        super()._start_asgi_task(cycle, app)
