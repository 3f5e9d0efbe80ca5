"""A kept turn's masks, such as `[EMAIL]`, in the row that is made of it."""

import re
from collections.abc import Mapping
from typing import Any

from honed.core.errors import InputError
from honed.core.files import digest
from honed.data.originals import texts_of, with_texts
from honed.data.personal import KINDS, mark
from honed.data.stand_ins import FIRST_SHAPED, NUMBERS, numbered, shaped

_KINDS = {mark(kind): kind for kind in KINDS}
_MASK = re.compile("|".join(map(re.escape, _KINDS)))


def with_placeholders(inputs: Mapping[str, Any], labels: Mapping[str, Any]) -> dict[str, Any]:
    """The row's cells, with the placeholders that a file's row would get. Only those are kept out of live answers."""
    said = {found for text, _ in texts_of(inputs) for found in _MASK.findall(text)}
    for text, _ in texts_of(labels):
        # It may be the help desk's own address. No program could give the mask, and none should learn to.
        if lone := next((each for each in _MASK.findall(text) if each not in said), None):
            raise InputError(f"the answer has {lone} where a detail was masked. Give a correction with or without it.")
    number = FIRST_SHAPED + int(digest(inputs), 16) % 80

    def placeholder(found: re.Match[str]) -> str:
        kind = _KINDS[found[0]]
        return shaped(kind, number, "1" * 10 * (kind in NUMBERS)) if "expected" in labels else numbered(kind, 1)

    return with_texts({**inputs, **labels}, lambda text, key: _MASK.sub(placeholder, text))
