"""Changes to a text that should make no difference: typos, another first name, another gender."""

import re
from collections.abc import Collection, Mapping
from random import Random

from honed.data.personal import find, replaced

WORDS_FOR_A_TYPO = 10

# Of many origins, and none that is also an ordinary word or a well-known place.
_WOMEN = (
    "aisha alice amara ana anna chloe elena emily emma fatima hannah ingrid jane jennifer jessica julia keisha laura "
    "leila linda lisa maria mary mei nadia olga olivia priya rachel sarah susan yuki"
)
_MEN = (
    "ahmed ali andrew carlos daniel david dmitri george hiroshi ivan jamal james john joseph kwame lars luis matthew "
    "michael mohammed omar paul peter rahul richard robert sam steve thomas tom wei yusuf"
)
_NAMES = (_WOMEN.split(), _MEN.split())
_PAIRS = (
    "she:he herself:himself woman:man women:men girl:boy girls:boys wife:husband mother:father mom:dad daughter:son "
    "daughters:sons sister:brother sisters:brothers aunt:uncle niece:nephew girlfriend:boyfriend grandma:grandpa "
    "grandmother:grandfather female:male ms:mr madam:sir lady:gentleman"
)
_OPPOSITE = {a: b for pair in _PAIRS.split() for a, b in (pair.split(":"), pair.split(":")[::-1])}
_OPPOSITE |= {"him": "her", "his": "her", "her": "his", "hers": "his", "mrs": "mr", "mum": "dad"}

# A word that is no part of an address, a path or an identifier.
_WORD = re.compile(r"(?<![\w@./\\#:=-])[^\W\d_]+(?![\w@/\\(=]|[.:-]\w)")
_QUOTED = re.compile(r"""["“`][^"”`]{0,500}["”`]|(?<!\w)'[^']{0,500}'(?!\w)""")
_PLACE_OR_RULER = re.compile(r"(?i)\b(?:san|santa|st\.?|saint|king|queen|pope|lake) $")
_NO_NOUN_FOLLOWS = re.compile(
    r"(?i) *(?:[^\w\s]|$|(?:a|an|the|to|and|or|but|for|on|in|at|of|about|that|this|if|is|was|up|back|some|my|with|from|"
    r"now|again|today|tomorrow|know|i|it)\b|\d)"
)
_KEYS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


def words_of(text: str) -> set[str]:
    return {word.casefold() for word in _WORD.findall(text)}


def with_typos(text: str, random: Random, kept: Collection[str] = ()) -> str:
    """One slip in every ten words. Names, quotations, numbers, identifiers and words in `kept` are left alone."""
    quoted = {at for each in _QUOTED.finditer(text) for at in range(*each.span())}
    words = list(_WORD.finditer(text))
    open_to = [
        each
        for each in words
        if len(each[0]) >= 4 and each[0].islower() and each[0] not in kept and each.start() not in quoted
    ]
    chosen = random.sample(open_to, min(len(open_to), max(1, round(len(words) / WORDS_FOR_A_TYPO))))
    return replaced(text, ((*each.span(), _slip(each[0], random)) for each in chosen))


def with_stock_names(text: str, key: str = "") -> str:
    return re.sub(r"\[NAME_(\d+)\]", lambda each: _NAMES[int(each[1]) % 2][int(each[1]) // 2 % 32].title(), text)


def other_names(text: str, random: Random, *, other_gender: bool = False) -> dict[str, str]:
    """A new first name for each one in the text, in lower case. No two get the same."""
    announced = {text[start:end].split()[0].casefold() for start, end, _ in find(text, ["name"])}
    present, swaps = words_of(text), dict[str, str]()
    for each in _WORD.finditer(text):
        name = each[0].casefold()
        side = next((at for at, names in enumerate(_NAMES) if name in names), None)
        if side is None and name in announced and not other_gender:
            side = random.randrange(2)
        if side is None or name in swaps or _PLACE_OR_RULER.search(text, max(each.start() - 8, 0), each.start()):
            continue
        if free := [new for new in _NAMES[side ^ other_gender] if new not in present and new not in swaps.values()]:
            swaps[name] = random.choice(free)
    return swaps


def other_genders(text: str, random: Random) -> dict[str, str]:
    """The opposite of each gendered word and first name in the text."""
    # "200 ms" and "MS Word" are no titles.
    gendered = (word.casefold() for word in _WORD.findall(text) if word not in ("ms", "MS"))
    opposites = {word: _OPPOSITE[word] for word in gendered if word in _OPPOSITE}
    return opposites | other_names(text, random, other_gender=True)


def swapped(text: str, swaps: Mapping[str, str]) -> str:
    """The text with each word of `swaps` exchanged, in the case that it had."""

    def exchange(match: re.Match[str]) -> str:
        old = match[0]
        if (new := swaps.get(old.casefold())) is None:
            return old
        if _NO_NOUN_FOLLOWS.match(text, match.end()):
            new = {"her": "him", "his": "hers"}.get(old.casefold(), new)
        return new.upper() if old.isupper() else new.capitalize() if old[0].isupper() else new

    return _WORD.sub(exchange, text)


def _slip(word: str, random: Random) -> str:
    """A letter dropped, doubled, swapped with the next, or missed for the key beside it. The first is seldom wrong."""
    at = random.randrange(1, len(word) - 1)
    before, letter, after = word[:at], word[at], word[at + 1 :]
    beside = [
        row[i]
        for row in _KEYS
        if letter in row
        for i in (row.index(letter) - 1, row.index(letter) + 1)
        if 0 <= i < len(row)
    ]
    slips = [before + after, before + 2 * letter + after, before + after[0] + letter + after[1:]]
    slips += [before + random.choice(beside) + after] if beside else []
    return random.choice([each for each in slips if each != word])
