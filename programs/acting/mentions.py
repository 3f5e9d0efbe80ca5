"""The values that a text mentions: its numbers, names and phrases. The word lists are English."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from honed.retrieval.sentences import sentences
from honed.retrieval.terms import stems as word_stems

LONGEST_PHRASE = 9
"""In words."""

_LONGEST_SPLIT = 4000
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELT = {word: value for value, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_SPELT |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)} | {"twice": 2, "dozen": 12}
_IMPLIED = {"half": 0.5, "once": 1, "single": 1, "first": 1, "second": 2, "third": 3, "double": 2, "week": 7}
_IMPLIED |= {"annually": 1, "yearly": 1, "quarterly": 4, "monthly": 12, "hourly": 1, "every": 1, "hundred": 100}
_SCALES = {"hundred": 1e2, "k": 1e3, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_NUMBER = re.compile(
    rf"(?<![\w^.\u00c0-\u024f])(?<![A-Za-z]-)(?P<figure>(?:(?<![\w)])-)?(?:\d{{1,3}}(?:,\d{{3}}){{1,6}}(?![\d,]\d)|\d{{1,18}}|(?=\.\d))"
    rf"(?:\.\d+)?(?:e[-+]?\d\d?)?|(?:{'|'.join(_SPELT)})\b(?:-(?:{'|'.join(_UNITS.split()[1:10])})\b)?)"
    rf"(?:\s?(?P<unit>%|(?:percent|{'|'.join(_SCALES)})\b))?",
    re.IGNORECASE | re.ASCII,
)
_BRACKETED = re.compile(r"\[[^\[\]]*\]")
_WORD = re.compile(r"\w+(?:[.\-/:@&+]\w+)*[+#]*|[()\[\]]")
_QUOTED = re.compile(r"""(?<!\w)(?:'([^\n]+?)'|"([^"\n]+)"|“([^”\n]+)”|‘([^\n]+?)’)(?!\w)""")  # noqa: RUF001
_NAME = re.compile(r"(?<=[\w,;:] )(?!I\b)[A-Z][\w&-]*(?: (?:of |the )?[A-Z][\w&-]*)*")
_CLAUSE_END = re.compile(
    r"(?:[.?!;,][\"']? | (?=and |then |as well as ))(?:and |then |as well as )*(?![^\[\]()]{0,200}[\])])"
)
_ANOTHER = re.compile(r"\b(also|then|both|each|another|second|finally|lastly|respectively|as well|same)\b", re.I)
_FORMULA = re.compile(
    r"(?<![\w(])(?:[\d.]+|(?:sqrt|sin|cos|tan|log|ln|exp|pi)\b|(?<![A-Za-z'’])[b-z](?![A-Za-z])|[-+*/^%()]"
    r"| (?=[-+*/^%])|(?<=[-+*/^%]) ){3,200}"
)
_NEGATION = re.compile(r"\b(no|not|non|never|without|exclud\w+|ignor\w+|skip\w*|\w+n['’]t)\b", re.IGNORECASE)
_FUNCTION_WORDS = frozenset(
    "a an the of in on at to for with and or is are was be by from as that this i me my what which who how it its "  # noqa: SIM905
    "can could would you your please find get also then if s".split()
)


@dataclass(frozen=True)
class Number:
    value: int | float
    also: int | float | None = None
    """Another reading: 0.05 for 5%, or 300 for 300K."""
    percent: bool = False


def whole(value: float) -> int | float:
    return int(value) if float(value).is_integer() else float(f"{value:.12g}")


@lru_cache(maxsize=256)
def numbers(text: str) -> tuple[Number, ...]:
    """In figures or in words, in order, with repeats. The digits of a code such as `T-12` are no number."""
    found = []
    for match in _NUMBER.finditer(_BRACKETED.sub(lambda inside: inside[0].replace(",", ", "), text)):
        figure, unit = match["figure"].lower().replace(",", ""), (match["unit"] or "").lower()
        value: float
        if figure[0].isalpha():
            value = sum(_SPELT[word] for word in figure.split("-"))
        else:
            value = int(figure) if figure.lstrip("-").isdigit() else float(figure)
        scaled = value * _SCALES[unit] if unit in _SCALES else value
        percent = unit in ("%", "percent")
        also = whole(value / 100) if percent else whole(value) if unit else None
        found.append(Number(scaled if isinstance(scaled, int) else whole(scaled), also, percent))
    return tuple(found)


def implied_numbers(text: str) -> list[int | float]:
    return [_IMPLIED[word] for word in re.findall(r"[a-z]+", text.lower()) if word in _IMPLIED]


def quoted(text: str) -> list[str]:
    found = ("".join(groups) for groups in _QUOTED.findall(text.strip()[:10_000]))
    return [each for each in found if len(each) < len(text.strip()) - 2]


def names(text: str) -> list[str]:
    """What is quoted, or capitalised inside a sentence."""
    return [*quoted(text), *_NAME.findall(_QUOTED.sub("_", text.strip().strip('"')[:10_000]))]


def formulas(text: str) -> list[str]:
    """Stretches of arithmetic or algebra, such as `3x^2 + 2x - 1`, without a leading `y =`."""
    found = (each.strip(" .") for each in _FORMULA.findall(text[:2000]))
    return [
        each
        for each in found
        if re.search(r"[\w)] ?[-+*/^%]+ ?[\w(]|\w\w\(", each) and each.count("(") == each.count(")")
    ]


def words(text: str) -> list[str]:
    return _WORD.findall(text)


@lru_cache(maxsize=64)
def phrases(text: str) -> tuple[str, ...]:
    """Every stretch of the text that could be a value."""
    whole_sentences = [text[start:end] for start, end in sentences(text)]
    return tuple(dict.fromkeys([*_stretches(text), *quoted(text), *whole_sentences]))


def _stretches(text: str) -> Iterator[str]:
    found = list(_WORD.finditer(text))
    for at, first in enumerate(found):
        for last in found[at : at + LONGEST_PHRASE] if first[0] not in _FUNCTION_WORDS else ():
            phrase = text[first.start() : last.end()]
            balanced = all(phrase.count(a) == phrase.count(b) for a, b in ("()", "[]"))
            if last[0] not in _FUNCTION_WORDS and balanced and first[0] not in ")]":
                yield phrase


@lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    """The text's terms, with `camelCase` taken apart."""
    return frozenset(word_stems(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))) - _FUNCTION_WORDS


def mentions(text: str, value: Any) -> bool:
    wanted = stems(str(value))
    return wanted <= stems(text) if wanted else str(value) in words(text)


def near(text: str, value: str, subject: frozenset[str]) -> bool:
    """Whether a word with one of these stems stands right beside the value, as in "the genre jazz"."""
    before, found, after = text.partition(value)
    if found and "unit" in subject and words(before)[-1:] == ["in"]:
        return True
    return bool(found and subject & stems(" ".join([*words(before)[-3:], *words(after)[:1]])))


def affirms(text: str, subject: frozenset[str]) -> bool | None:
    """Whether the text asks for the thing with these stems, or against it. None if it does not come up."""
    found = words(text.replace("’", "'").replace("n't", " not"))
    for at, word in enumerate(found):
        if any(a[:4] == b[:4] and (a.startswith(b) or b.startswith(a)) for a in stems(word) for b in subject):
            return not _NEGATION.search(" ".join(found[max(at - 4, 0) : at + 1]))
    return None


def leaves(value: Any) -> list[Any]:
    """The plain values inside arguments."""
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value]


def spare_numbers(text: str, used: Any) -> list[Number]:
    """The text's numbers that these arguments have not taken."""
    spare = list(numbers(text))
    for leaf in leaves(used):
        taken = [each.value for each in numbers(leaf)] if isinstance(leaf, str) else [leaf]
        for value in (each for each in taken if type(each) in (int, float)):
            same = (n for n in spare if value in (n.value, n.also))
            if number := next(same, None):
                spare.remove(number)
    return spare


def spare_names(text: str, used: Any) -> list[str]:
    taken = stems(" ".join(str(leaf) for leaf in leaves(used)))
    return list(dict.fromkeys(name for name in names(text) if stems(name) - taken == stems(name) != frozenset()))


def remainder(text: str, used: Any) -> str:
    """The text from the first clause that holds a value which these arguments have not taken, or else all of it."""
    if len(text) > _LONGEST_SPLIT:
        return text
    starts = [0, *(match.end() for match in _CLAUSE_END.finditer(text))][:200]
    earliest = min((at for leaf in leaves(used) if (at := text.find(str(leaf))) >= 0), default=0)
    names_left = spare_names(text, used)
    for start, end in zip(starts[1:], [*starts[2:], len(text)], strict=False):
        more_numbers = len(spare_numbers(text[:end], used)) > len(spare_numbers(text[:start], used))
        if start > earliest and (more_numbers or any(name in text[start:end] for name in names_left)):
            return text[start:]
    return text


def has_several_parts(text: str) -> bool:
    return bool(_ANOTHER.search(text))
