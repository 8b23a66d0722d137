"""Serves the page from a low-priority process that reads only the nodes' taps.

It listens on loopback, under a path that holds a secret, and answers only requests addressed to
loopback. So neither another machine, another user nor another web page can read it.
"""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socket import create_server, socket
from urllib.parse import parse_qs, urlsplit

from lipbus.launch.processes import become_child, start
from lipbus.launch.running import Listing, watch
from lipbus.models.model import Model
from lipbus.monitor.state import State

FILES = {"": ("page.html", "text/html"), "page.js": ("page.js", "text/javascript")}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@contextmanager
def serving(listing: Listing, model: Model | None) -> Iterator[str]:
    """The page's address."""
    rows: dict[str, list[int]] = {}
    for unit, symbol in enumerate(model.units.symbols if model else []):
        rows.setdefault(symbol, []).append(unit)
    secret = secrets.token_urlsafe(12)
    with create_server(("127.0.0.1", 0)) as listener:
        process = start(_serve, "monitor", listener, secret, listing, rows)
        port = listener.getsockname()[1]
    try:
        yield f"http://127.0.0.1:{port}/{secret}/"
    finally:
        process.kill()
        process.join()


def _serve(listener: socket, secret: str, listing: Listing, rows: dict[str, list[int]]) -> None:
    become_child("monitor")
    os.nice(10)
    state, lock = State(listing.nodes, rows), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            url, host = urlsplit(self.path), self.headers.get("Host", "").rpartition(":")[0]
            given, _, name = url.path.removeprefix("/").partition("/")
            is_own = secrets.compare_digest(given.encode(), secret.encode())
            if not is_own or host not in ("127.0.0.1", "localhost"):
                self.send_error(403, "Open the address that lipbus printed")
            elif name == "state":
                with lock:
                    body = state.as_json(parse_qs(url.query).get("stream", [""])[0])
                self._send(body, "application/json")
            elif name in FILES:
                self._send(Path(__file__).with_name(FILES[name][0]).read_bytes(), FILES[name][1])
            else:
                self.send_error(404)

        def _send(self, body: bytes, kind: str) -> None:
            self.send_response(200)
            for header, value in (HEADERS | {"Content-Type": f"{kind}; charset=utf-8"}).items():
                self.send_header(header, value)
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket = listener
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for seen in watch(listing.nodes, statuses_only=("picture", "sound")):
        if seen:
            with lock:
                state.add(*seen)
