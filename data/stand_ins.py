"""How a placeholder is written."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

from honed.data.personal import KINDS

NUMBERS = frozenset(("phone", "card", "bank_account", "iban", "national_id"))
"""The kinds whose layout may vary while their digits stay."""
FIRST_SHAPED = 10
"""A placeholder that keeps a value's form is known by its zeros and a number of two digits."""

KIND = "|".join(kind.upper() for kind in (*KINDS, "user", "group"))
_STEMS = {"name": "Anon", "address": "Addr", "secret": "Secr"}
_SYLLABLES = ("ba", "de", "fi", "go", "ku", "la", "me", "ni", "po", "ru")
_WORDLIKE = rf"(?i:(?:{'|'.join(_STEMS.values())})(?:{'|'.join(_SYLLABLES)}){{2,5}})"
MARK = rf"\[(?:{KIND})_\d+\]|\b(?:email_\d+@example\.com|{_WORDLIKE})\b"
PLACEHOLDER = re.compile(
    MARK + r"|\[[A-Z][A-Z_ ]{1,24}\d{0,6}\]|\{\{[\w. ]{1,40}\}\}|\b[a-z]+\d+@example\.(?:com|org|net)\b"
)
"""What stands for a customer's details: `[NAME_1]`, `{{ticket.id}}`, `person1@example.com`."""
DIGITS = re.compile(r"(?<![^\W_])\+?\(?\d(?:[ .()/\xa0-]{0,2}\d){5,22}(?!\d)")

_ZEROED = re.compile(r"\d{1,8}0{4}[1-9]\d{1,2}|00[1-9]\d")
SHAPED = re.compile(r"1900-\d\d-\d\d|192\.0\.2\.\d+")


def numbered(kind: str, number: int) -> str:
    return f"[{kind.upper()}_{number}]"


def shaped(kind: str, number: int, value: str) -> str:
    """A placeholder in the value's own form, for rows with tool calls.

    A schema may refuse brackets. Small models drop them, and take the number for another argument.
    """
    if kind == "email":
        return f"email_{number}@example.com"
    if kind == "birth_date":
        return str(date(1900, 1, 1) + timedelta(number % 365))
    if kind == "ip":
        return f"192.0.2.{number % 256}"
    if len(digits := digits_of(value)) < 4 or (kind not in NUMBERS and not value.isdecimal()):
        return _STEMS.get(kind, _STEMS["secret"]) + "".join(_SYLLABLES[int(each)] for each in str(number))
    # A pattern tends to ask for a country code, or for the digit that names a card's network.
    kept = max(len(digits) - 8, 1) if kind == "phone" else int(kind != "card" or len(digits) > 4)
    return with_digits(value, str(number).zfill(len(digits) - kept))


def digits_of(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def with_digits(layout: str, digits: str) -> str:
    """The layout with these as its last digits."""
    own = digits_of(layout)
    new = iter((own[: max(len(own) - len(digits), 0)] + digits)[-len(own) :])
    return re.sub(r"\d", lambda _: next(new), layout)


def is_stand_in(value: str) -> bool:
    return bool(re.search(MARK, value) or SHAPED.fullmatch(value) or _ZEROED.fullmatch(digits_of(value)))


def numbers_taken(text: str) -> Iterator[str]:
    """The placeholders that a text already has, in the form of `numbered`."""
    for each in re.findall(MARK, text):
        if kind := next((kind for kind, stem in _STEMS.items() if each.title().startswith(stem)), None):
            yield numbered(
                kind, int("".join(str(_SYLLABLES.index(pair)) for pair in re.findall("..", each[4:].lower())))
            )
        else:
            yield numbered("email", int(digits_of(each))) if "@" in each else each
