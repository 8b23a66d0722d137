"""Posts each command to a URL."""

import base64
import os
import ssl
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from string import punctuation
from urllib.parse import quote

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Event
from lipbus.nodes.actions.action import Action, ActionError
from lipbus.nodes.actions.urls import WEBHOOK_TOKEN, read_url
from lipbus.nodes.node import Context
from lipbus.nodes.words import to_json

PORTS = {"http": 80, "https": 443}


class Webhook(Action, kw_only=True):
    """It uses no proxy and follows no redirect, so commands go only to the host that was named."""

    url: str

    def check(self, context: Context) -> None:
        self._url = url = read_url(self.url, PORTS)
        path = url.rest.partition("#")[0].removeprefix("/")
        self._path = "/" + quote(path, safe=punctuation)
        self._headers = {"Content-Type": "application/json", "User-Agent": "lipbus"}
        if url.user or url.password:
            login = base64.b64encode(f"{url.user}:{url.password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        elif token := os.environ.get(WEBHOOK_TOKEN, "").strip():
            if not (token.isascii() and token.isprintable()):
                raise InputError(f"{WEBHOOK_TOKEN} must be one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"

    def connect(self) -> None:
        kind = HTTPSConnection if self._url.is_secure else HTTPConnection
        self._connection = kind(self._url.host, self._url.port, timeout=self.timeout_seconds)
        try:
            self._connection.connect()
        except ssl.SSLCertVerificationError as error:
            raise ActionError(f"the server is not trusted: {error.verify_message}") from None

    def send(self, event: Event) -> None:
        try:
            self._connection.request("POST", self._path, to_json(event), self._headers)
            status = self._connection.getresponse().status
        except TimeoutError:
            raise TimeoutError(
                f"it was sent, but no answer came in {self.timeout_seconds:g} s"
            ) from None
        except HTTPException:
            raise ActionError("it was sent, but the server gave no HTTP answer") from None
        if not 200 <= status < 300:
            raise ActionError(f"the server answered with status {status}")

    def disconnect(self) -> None:
        self._connection.close()
