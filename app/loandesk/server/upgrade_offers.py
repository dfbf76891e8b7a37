"""Serve requests that offer a protocol upgrade as HTTP/1.1, which RFC 9110 section 7.8 permits.

The JDK's HttpClient and `curl --http2` send `Upgrade: h2c`. httptools skips the body of such a
request, so its head is parsed a second time without the Upgrade header.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_INVALID_REQUEST = "Invalid HTTP request received."


class UpgradeIgnoringProtocol(HttpToolsProtocol):
    # Set from the end of an upgrade offer's head until that head is parsed again.
    _rewritten_head: bytes | None = None

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade() or self.parser.get_method() == b"CONNECT":
            super().on_headers_complete()
            return
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self._rewritten_head = b"\r\n".join(lines) + b"\r\n\r\n"

    def on_message_complete(self) -> None:
        if self._rewritten_head is None:
            super().on_message_complete()

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        while self.parser is not None:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                self.logger.warning(_INVALID_REQUEST)
                self.send_400_response(_INVALID_REQUEST)
                return
            except httptools.HttpParserUpgrade as upgrade:
                head, self._rewritten_head = self._rewritten_head, None
                if head is None:
                    # CONNECT: the remaining bytes are not HTTP, and the response closes the socket.
                    self.parser = None  # type: ignore[assignment]
                else:
                    data = head + data[upgrade.args[0] :]
                    self._reset_parser()

    def _reset_parser(self) -> None:
        """After `Connection: close`, the previous parser would discard the rewritten request."""
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
