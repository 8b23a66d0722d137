"""The page over HTTP, for its user alone.

It is served on loopback, under a path that holds a secret, to requests addressed to loopback. A
request that changes anything must also come from the page itself. So neither another machine,
another user nor another web page can read it or steer the graph.
"""

import re
import secrets
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socket import socket
from urllib.parse import parse_qsl

import msgspec

from lipbus.models.base.errors import fit_to_show
from lipbus.models.language.grammar.sources import MAX_GRAMMAR_CHARACTERS
from lipbus.monitor.controls import Controls
from lipbus.monitor.state import State

FOLDER = Path(__file__).parent
FILES = {"": ("page.html", "text/html")} | {
    script.name: (script.name, "text/javascript") for script in FOLDER.glob("*.js")
}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; img-src data:; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
MAX_BODY_BYTES = 4 * MAX_GRAMMAR_CHARACTERS
PACE_SECONDS = 0.1
"""The server paces the page, because a browser slows the timers of a tab that is not in front."""


class Site(ThreadingHTTPServer):
    def __init__(self, listener: socket, secret: str, state: State, controls: Controls) -> None:
        super().__init__(listener.getsockname(), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.secret, self.state, self.controls = listener, secret, state, controls

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Site
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        given, slash, name = path.removeprefix("/").partition("/")
        if not self._is_from_the_user(given):
            self.send_error(HTTPStatus.FORBIDDEN, "Open the address that lipbus printed")
        elif not slash:
            self._send(HTTPStatus.TEMPORARY_REDIRECT, b"", "text/plain", Location=f"/{given}/")
        else:
            try:
                (self._post if self.command == "POST" else self._get)(name, dict(parse_qsl(query)))
            except (ValueError, msgspec.DecodeError) as error:
                self._send_json({"error": fit_to_show(str(error))}, HTTPStatus.BAD_REQUEST)

    do_POST = do_GET  # noqa: N815

    def _is_from_the_user(self, secret: str) -> bool:
        host = self.headers.get("Host", "")
        return (
            secrets.compare_digest(secret.encode(), self.server.secret.encode())
            and LOOPBACK.fullmatch(host) is not None
            and (self.command == "GET" or self.headers.get("Origin") == f"http://{host}")
        )

    def _get(self, name: str, query: dict[str, str]) -> None:
        if name == "state":
            time.sleep(PACE_SECONDS)
            source, cursor = query.get("source", ""), query.get("cursor", "")
            self._send_json(self.server.state.view(source, cursor))
        elif name == "grammar":
            self._send_json(self.server.controls.describe())
        elif name in FILES:
            file, kind = FILES[name]
            self._send(HTTPStatus.OK, (FOLDER / file).read_bytes(), kind)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _post(self, name: str, _: dict[str, str]) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= MAX_BODY_BYTES:
            raise ValueError(f"a request is over the limit of {MAX_BODY_BYTES:,} bytes")
        body, controls = self.rfile.read(length), self.server.controls
        if name == "mute":
            controls.mute(msgspec.json.decode(body, type=bool))
        elif name == "grammar":
            controls.try_grammar(msgspec.json.decode(body, type=str))
        elif name == "restore":
            controls.restore_grammars()
        else:
            return self.send_error(HTTPStatus.NOT_FOUND)
        self._send_json({})

    def _send_json(self, value: object, status: HTTPStatus = HTTPStatus.OK) -> None:
        self._send(status, msgspec.json.encode(value), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, kind: str, **more: str) -> None:
        self.send_response(status)
        content = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for header, value in (HEADERS | content | more).items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body)
