"""Secrets are named by environment variable, read when a tool is called, and wiped from whatever comes back."""

import json
import os
import re
from urllib.parse import quote, quote_plus

from honed.core.errors import InputError
from honed.tools.errors import ToolError

_SOUNDS_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
_SHORTEST_GUESSED = 8
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s:@]{0,200}:[^/\s@]{1,500}(?=@)")

_resolved: set[str] = set()


def variable(name: str) -> str:
    """A variable's name as a user gave it, refused if it looks like the secret itself."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise InputError("A secret is given as the name of an environment variable, not as the secret itself.")
    return name


def resolve(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise ToolError(f"It needs a secret in {name}, which is not set.")
    return hidden(value)


def hidden(value: str) -> str:
    """Have `scrubbed` wipe this value too, such as a login after encoding."""
    _resolved.add(value)
    return value


def scrubbed(text: str) -> str:
    """The text without declared secrets, the values of variables that are named like one, or logins in URLs."""
    guessed = (os.environ.get(name, "") for name in os.environ if _SOUNDS_SECRET.search(name))
    values = {*_resolved, *(value for value in guessed if len(value) >= _SHORTEST_GUESSED)}
    for value in sorted(values, key=len, reverse=True):
        encoded = value.encode(errors="replace")
        for form in (value, quote(encoded, safe=""), quote_plus(encoded), json.dumps(value)[1:-1], repr(value)[1:-1]):
            text = text.replace(form, "***")
    return _LOGIN_IN_URL.sub("***", text)
