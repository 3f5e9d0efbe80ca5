"""Finding and masking personal data: by its form, its checksum, or the words that announce it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from honed.data.personal_forms import FORMS, OTHER_NUMBER, Form

KINDS = (
    "email",
    "phone",
    "card",
    "iban",
    "bank_account",
    "national_id",
    "ip",
    "address",
    "birth_date",
    "name",
    "secret",
)

_CUE_LENGTH = 40
_PIXELS = re.compile(r'(data:image/[\w.+-]+;base64,|"data": ")[A-Za-z0-9+/=\r\n]{100,}')
_MOST_REPEATED = 200
_ESCAPE = re.compile(r'(?<![:\\])\\n|(?<=[\s{\[:,])\\"|(?P<closes>)\\"')
_FIELDS = {
    "secret": r"(?:\w*_)?(?:password|passwd|passphrase|secret|api_?key|(?:access|auth|refresh)_?token|pin|cv[vc])",
    "name": r"(?:first|last|full|given|family|customer|holder|sur)_?name",
    "address": r"(?:(?:street|home|postal|billing|shipping)_?)?address(?:_?(?:line)?_?\d)?|street",
    "birth_date": r"dob|date_?of_?birth|birth_?(?:date|day)",
}


class Span(NamedTuple):
    start: int
    end: int
    kind: str


def find(text: str, kinds: Collection[str] = KINDS, forms: Sequence[Form] = FORMS) -> list[Span]:
    """The personal data in a text, in order. No two spans overlap, and a span's kind does not depend on `kinds`."""
    if not kinds:
        return []
    text = _ESCAPE.sub(_unescaped, text) if "\\" in text else text
    lowered, taken, found = text.lower(), bytearray(len(text)), []
    for form in forms:
        for start, end in _matches(form, text) if form.needed.search(lowered) else ():
            if taken.find(1, start, end) < 0:
                taken[start:end] = b"\1" * (end - start)
                found.append(Span(start, end, form.kind))
    return sorted(span for span in found if span.kind in kinds)


def _unescaped(escape: re.Match[str]) -> str:
    """JSON inside JSON would hide its cues. The length stays the same, and so do the offsets."""
    return " \n" if escape[0] == "\\n" else '" ' if escape["closes"] is not None else ' "'


def masked(text: str, kinds: Collection[str] = KINDS) -> str:
    """The text with `[EMAIL]`, `[PHONE]` and so on in place of its personal data."""
    return replaced(text, _marks(find(text, kinds)))


def masked_json(value: Any, kinds: Collection[str] = KINDS) -> Any:
    """JSON data with every text masked. A key such as `password` or `first_name` says what its value is.

    What one text announces is masked in the others too, as is the name in "my name is Jane" and then "Hello Jane".
    """
    seen: dict[str, str] = {}

    def announced(text: str, key: str) -> str:
        spans = find_in_field(text, key, kinds)
        for start, end, kind in spans:
            parts = text[start:end].split() if kind == "name" else []
            seen.update((each, kind) for each in (text[start:end], *filter(str.istitle, parts)) if 2 < len(each) < 200)
        return replaced(text, _marks(spans))

    value = rewritten_json(without_images(value), announced)
    if not seen:
        return value
    values = sorted(list(seen)[:_MOST_REPEATED], key=len, reverse=True)
    repeated = re.compile(rf"(?<![\w\[])(?:{'|'.join(map(re.escape, values))})(?!\w)")
    # A field's name stays, even if it is also someone's password.
    return rewritten_json(value, lambda text, key: repeated.sub(lambda each: mark(seen[each[0]]), text), keys=False)


def without_images(value: Any) -> Any:
    """JSON data without the pixels of inline images, in which nothing can be masked."""
    return rewritten_json(value, lambda text, _: _PIXELS.sub(r"\1...", text), keys=False)


def find_in_field(text: str, key: str, kinds: Collection[str] = KINDS, forms: Sequence[Form] = FORMS) -> list[Span]:
    """`find`, for the value of a named field."""
    name = key[:_CUE_LENGTH].lower().replace("-", "_").replace(" ", "_")
    shift = len(cue := f"{name}: " if name else "")
    found = [Span(max(a - shift, 0), b - shift, kind) for a, b, kind in find(cue + text, KINDS, forms) if b > shift]
    whole = kind_of_field(name)
    # An "address" may be that of a mailbox or a machine.
    if whole and text.strip() and not re.fullmatch(r"\[[A-Z_]+[\w :]*\]", text) and (whole != "address" or " " in text):
        found = [Span(0, len(text), whole)]
    return [span for span in found if span.kind in kinds]


@lru_cache(maxsize=1024)
def kind_of_field(name: str) -> str | None:
    """The kind that the whole value of a field of this name is."""
    return next((kind for kind, pattern in _FIELDS.items() if re.fullmatch(pattern, name)), None)


def rewritten_json(value: Any, rewrite: Callable[[str, str], str], key: str = "", *, keys: bool = True) -> Any:
    """JSON data with `rewrite(text, its key)` in place of each text, key and whole number that it changes."""
    if isinstance(value, dict):
        fields: dict[Any, Any] = {}
        for name, item in value.items():
            new = rewrite(name, "") if keys and isinstance(name, str) else name
            # Two keys may have the same mask.
            fields[f"{new} {len(fields) + 1}" if new in fields else new] = rewritten_json(
                item, rewrite, str(name), keys=keys
            )
        return fields
    if isinstance(value, list | tuple):
        return [rewritten_json(item, rewrite, key, keys=keys) for item in value]
    if isinstance(value, str) or (type(value) is int and 100 <= value < 10**20):
        return value if (new := rewrite(str(value), key)) == str(value) else new
    return value


def mark(kind: str) -> str:
    return f"[{kind.upper()}]"


def replaced(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """The text with each `(start, end, new)` applied. One that overlaps an earlier one widens it."""
    pieces, done = [], 0
    for start, end, new in sorted(changes, key=lambda change: (change[0], -change[1])):
        if start >= done:
            pieces += [text[done:start], new]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _marks(spans: Iterable[Span]) -> Iterator[tuple[int, int, str]]:
    return ((start, end, mark(kind)) for start, end, kind in spans)


def _matches(form: Form, text: str) -> Iterator[tuple[int, int]]:
    for match in form.regex.finditer(text):
        start, end = match.span("value" if "value" in form.regex.groupindex else 0)
        other = form.bare and OTHER_NUMBER.search(text, max(start - _CUE_LENGTH, 0), start)
        if not other and (length := form.length(text[start:end])):
            yield start, start + length
