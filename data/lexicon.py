"""What a word can be: a name, an English word, both or neither. The lists are Faker's and pyspellchecker's."""

import importlib
import pkgutil
import unicodedata
from functools import cache, lru_cache
from itertools import filterfalse
from typing import NamedTuple

# Counts in pyspellchecker's subtitles. "Rose" and "hunter" are above the first, and "will" and "can" above the second.
_FREQUENT, _EVERYDAY = 3000, 100_000
_CALENDAR = "january february march april may june july august september october november december monday tuesday "
_CALENDAR += "wednesday thursday friday saturday sunday jan feb mar apr jun jul aug sep sept oct nov dec"


class Word(NamedTuple):
    given: bool
    family: bool
    english: bool
    """It is in the dictionary, which also has many names."""
    ordinary: bool
    """It is often something other than a name."""
    everyday: bool

    @property
    def listed(self) -> bool:
        return self.given or self.family

    @property
    def name(self) -> bool:
        """It is listed as a name, and is seldom anything else."""
        return self.listed and not self.ordinary

    @property
    def strange(self) -> bool:
        """No list has it: a rare name, a brand or a slip."""
        return not (self.listed or self.english)


def plain(text: str) -> str:
    """Without case or accents, since "José" is also "jose"."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", text.casefold().replace("’", "'"))
    return "".join(filterfalse(unicodedata.combining, parts))


@lru_cache(maxsize=100_000)
def word(spelling: str) -> Word:
    """What the lists say of a word, which has to be `plain`."""
    (given, family, usual), count = _names(), _counts().get(spelling, 0)
    ordinary = count >= (_EVERYDAY // 4 if spelling in usual else _FREQUENT) or spelling in _CALENDAR.split()
    return Word(spelling in given, spelling in family, count > 0, ordinary, count >= _EVERYDAY)


@cache
def places() -> frozenset[str]:
    from faker.providers import date_time, geo
    from faker.providers.address import en_US

    countries = (name for each in date_time.Provider.countries for name in (each.name, each.capital, each.continent))
    zones = (zone.rpartition("/")[2] for each in date_time.Provider.countries for zone in each.timezones)
    towns = (each[2] for each in geo.Provider.land_coords)
    names = (*countries, *zones, *towns, *en_US.Provider.states, *en_US.Provider.countries)
    return frozenset(plain(each).replace("_", " ") for each in names)


@cache
def _names() -> tuple[set[str], set[str], set[str]]:
    """Given names and family names from about eighty locales, and the given names that are usual in English."""
    from faker.providers import person

    given, family = set[str](), set[str]()
    for locale in pkgutil.iter_modules(person.__path__):
        for heading, names in vars(importlib.import_module(f"{person.__name__}.{locale.name}").Provider).items():
            if heading.startswith(("first_", "last_")) and isinstance(names, tuple | list | dict):
                listed = given if heading.startswith("first_") else family
                listed.update(plain(" ".join(each for each in names if isinstance(each, str))).split())
    usual = importlib.import_module(f"{person.__name__}.en_US").Provider.first_names
    return given, family, set(map(plain, usual))


@cache
def _counts() -> dict[str, int]:
    from spellchecker import SpellChecker

    return SpellChecker().word_frequency.dictionary
