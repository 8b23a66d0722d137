"""Keeps URLs, and so the passwords in them, out of the process list that every user can read."""

import json
import os
import re
import sys

CARRIER = "LIPBUS_HIDDEN_ARGUMENTS"


def hide_urls() -> None:
    """Start this program afresh with its URLs cut short, and then put them back in `sys.argv`.

    They cross in the environment, which only this user can read, and no child inherits them.
    """
    if hidden := os.environ.pop(CARRIER, None):
        sys.argv[1:] = json.loads(hidden)
        return
    given = sys.argv[1:]
    shown = [re.sub(r"(?s)://.+", "://...", argument) for argument in given]
    if shown != given and sys.orig_argv[-len(given) :] == given:
        program = [sys.executable, *sys.orig_argv[1 : -len(given)]]
        os.execve(sys.executable, program + shown, os.environ | {CARRIER: json.dumps(given)})
