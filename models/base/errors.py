"""The errors that are fit to show a user as they are, and how their text is made safe to show."""

import re

# A path has folded a URL's two slashes into one. Quotes and stops after it belong to the sentence.
URL = re.compile(r"\b([a-z][a-z0-9+]{1,15}:/++)\S*[^\s'\"):;,.]", re.IGNORECASE)


class InputError(ValueError):
    """A file, setting or value cannot be used. The message names the cause and is fit to show."""


class GraphError(RuntimeError):
    """A running graph or pool of workers cannot go on. The message names the part and the cause."""


def printable(text: str) -> str:
    """With control characters escaped, so that a name cannot steer the terminal."""
    return "".join(
        c if c.isprintable() or (c > "\x9f" and c.isspace()) else ascii(c)[1:-1] for c in text
    )


def bare_url(url: str) -> str:
    """Its scheme, host and port. Cameras take passwords in every other part."""
    scheme, slashes, rest = re.split(r"(:/+)", url, maxsplit=1)
    authority, *tail = re.split(r"[/?#;&]", rest, maxsplit=1)
    host = authority.rpartition("@")[2]
    # After an @ further on, what looks like the host may be the start of a password.
    if "@" in "".join(tail) or not re.fullmatch(r"([\w.-]+|\[[\w:%]+\])(:\d+)?", host):
        return f"{scheme}{slashes}..."
    return f"{scheme}{slashes}{host}"


def fit_to_show(message: str) -> str:
    """A message's lines, with no control character and no password in a URL."""
    message = URL.sub(
        lambda url: url[0] if url[1].startswith("ipc:") else bare_url(url[0]), message
    )
    return "\n".join(map(printable, message.expandtabs(4).split("\n")))
