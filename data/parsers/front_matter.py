"""The fields at the top of a text file."""

import re
import tomllib
from typing import Any

from honed.core.errors import InputError
from honed.data.parsers import headings
from honed.data.parsers.dates import dates_in
from honed.data.parsers.draft import Draft
from honed.data.rows import as_text
from honed.data.tables import tidy
from honed.data.yaml_text import yaml_in

# A word processor makes a dash of three hyphens.
_FENCE = r"---+|[—–][—–-]*|\+\+\+"
_OPENING = re.compile(rf"\s*({_FENCE})[ \t]*\n")
_CLOSING = re.compile(rf"^(?:{_FENCE}|\.\.\.)[ \t]*$", re.MULTILINE)
_ACCESS_KEY = re.compile(
    rf"(?:^[ \t-]*|[{{,][ \t]*)[\"']?(?:{'|'.join(headings.ACCESS).replace('_', '[ _-]?')})[\"']?[ \t]*[:=\[]",
    re.IGNORECASE | re.MULTILINE,
)
_FIELD = re.compile(r"^([\w-]+):[ \t]+(.+)$", re.MULTILINE)


def opened(text: str) -> tuple[Draft, str]:
    """A draft that has the front matter's fields, and the text below it."""
    if not (opening := _OPENING.match(text)):
        return Draft(), text
    closing = _CLOSING.search(text, opening.end())
    front = text[opening.end() : closing.start()] if closing else text[opening.end() :].lstrip().partition("\n\n")[0]
    fields, problem = None, 'not closed by a line of "---"'
    if closing:
        try:
            fields = tomllib.loads(front) if opening[1] == "+++" else yaml_in("\n" + front, careful=False)
            problem = "not a set of fields with the access list at the top level"
        except InputError as error:
            problem = f"unreadable at {str(error).rstrip('.')}"
        except tomllib.TOMLDecodeError as error:
            problem = f"not valid TOML ({error})"
    listed = isinstance(fields, dict) and headings.among(headings.ACCESS, fields)
    if not listed and _ACCESS_KEY.search(front):
        mend = f'Mend it, or if this is ordinary text for anyone to read, delete the opening "{opening[1]}".'
        raise InputError(f"Its front matter seems to hold an access list, but is {problem}. {mend}")
    if not listed and opening[1] not in ("---", "+++"):
        return Draft(), text
    if fields is None and closing and _FIELD.match(front):
        # `title: VPN: setup` is not YAML, but its meaning is plain.
        fields = {key: value.strip(" \"'") for key, value in _FIELD.findall(front)}
    if not closing or not isinstance(fields, dict):
        return Draft(), text
    return _draft(fields), text[closing.end() :]


def _draft(written: dict[str, Any]) -> Draft:
    access = headings.access_in([written.pop(key) for key in headings.among(headings.ACCESS, written)])
    fields = {tidy(key): value for key, value in written.items()}

    def take(names: tuple[str, ...]) -> str:
        keys = [key for key in headings.among(names, fields) if not isinstance(fields[key], list | dict)]
        keys = [key for key in keys if as_text(fields[key]).lower() not in ("", "true", "false", "null", "~")]
        return as_text(fields.pop(keys[0])) if keys else ""

    draft = Draft(take(("title",)), take(headings.URL + headings.URL_TOO), access=access)
    (draft.date,), note = dates_in([take(headings.DATE)])
    draft.notes += [note] if note else []
    draft.metadata = headings.metadata_in(fields)
    for value in fields.values():
        if isinstance(value, str) and len(value) > headings.MAX_VALUE_CHARACTERS:
            draft.paragraph(value)
    return draft
