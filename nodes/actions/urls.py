"""Reading an action's URL. No message quotes it, because any part of it may be a secret."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from lipbus.models.base.errors import InputError

MQTT_PASSWORD, WEBHOOK_TOKEN = SECRETS = "LIPBUS_MQTT_PASSWORD", "LIPBUS_WEBHOOK_TOKEN"
"""Environment variables, which keep a secret out of graph files and the shell's history."""


class Url(NamedTuple):
    is_secure: bool
    host: str
    port: int
    user: str
    password: str
    rest: str
    """The path and all after it, as written."""


def read_url(text: str, ports: Mapping[str, int]) -> Url:
    """`ports` gives the usual port of each scheme that is allowed."""
    text = text.strip()
    try:
        url = urlsplit(text)
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        host = ""
    rest = text.partition(url.netloc if host else "//")[2]
    if not host or url.scheme not in ports or "@" in rest or not text.isprintable():
        raise InputError(
            f"the URL needs the scheme {' or '.join(ports)}, then ://[USER:PASSWORD@]HOST[:PORT]; "
            "within its parts, write @ as %40, / as %2F, ? as %3F and # as %23"
        )
    user, password = unquote(url.username or ""), unquote(url.password or "")
    return Url(url.scheme.endswith("s"), host, port or ports[url.scheme], user, password, rest)
