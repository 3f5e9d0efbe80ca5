"""Personal data as a guard's findings, and the keyed hash that can stand in for it."""

import hmac
import os
import secrets
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from honed.core import settings
from honed.core.errors import InputError
from honed.data.personal import KINDS, find
from honed.data.rows import letters
from honed.programs.guards.base import About, Detector

KEY_FILE = "hash.key"
KEY_VARIABLE = "HONED_HASH_KEY"
_SHORTEST_KEY = 16


class PersonalData(Detector):
    """In an answer, only what the user did not say and was not meant to be shown."""

    name = "personal_data"
    places = ("incoming", "material", "outgoing")

    def __init__(self, kinds: Collection[str] = KINDS, never: Collection[str] = ()) -> None:
        """Kinds in `never` are found in an answer wherever they came from."""
        self.kinds, self.never = frozenset(kinds), frozenset(never)

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        spans = find(text, self.kinds)
        answering = about.place == "outgoing" and bool(spans)
        known, ruled = (letters(each) if answering else "" for each in (about.known, " ".join(about.prompts)))
        for start, end, kind in spans:
            value = essence(text[start:end], kind)
            # Rules often say whom to contact. A password in them is not for passing on.
            if not answering or kind in self.never or not (value in known or (value in ruled and kind != "secret")):
                yield kind, start, end


def essence(value: str, kind: str) -> str:
    """What stays the same however it is written. A phone number may gain or lose its country code."""
    return letters(value)[-9 if kind == "phone" else 0 :]


def hashed(value: str, kind: str) -> str:
    """The same value gives the same mark within a project. Without the key, trying every phone number finds nothing."""
    spelling = value if kind == "secret" else value.casefold() if kind in ("email", "ip") else letters(value)
    code = hmac.digest(_key(), f"{kind}:{spelling}".encode(errors="replace"), "sha256")
    return f"[{kind.upper()}:{code.hex()[:12]}]"


def _key() -> bytes:
    path = settings.home() / KEY_FILE
    if not (given := os.environ.get(KEY_VARIABLE)) and not path.exists():
        _make(path)
    if len(key := os.fsencode(given) if given else path.read_bytes().strip()) < _SHORTEST_KEY:
        raise InputError(
            f"The key in {KEY_VARIABLE if given else path} is under {_SHORTEST_KEY} characters. Use a longer one."
        )
    return key


def _make(path: Path) -> None:
    """Readable by its owner alone. If another process gets there first, its key stands."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft, suppress(FileExistsError):
            draft.write(secrets.token_hex(32).encode())
            os.link(draft.name, path)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Give a key in {KEY_VARIABLE}.") from None
