"""Finding people's names in a text, by the words around them and by lists of names."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from honed.data.lexicon import Word, places, plain, word
from honed.data.stand_ins import MARK

WORD = re.compile(rf"{MARK}|(?<![^\W\d_])(?P<word>(?:[OoDd]['’](?=[^\W\d_]{{3}}))?[^\W\d_]+)")
"""A placeholder is matched too, so that its letters are not taken for a word."""
PARTICLES = frozenset(("van", "von", "der", "den", "de", "la", "del", "da", "di", "dos", "bin", "ibn", "al", "el"))

_LONGEST = 4
_REACH = 40
_GAP = re.compile(r" (?:[A-Z]\.? )?|-")
_GREETING = r"\b(?:hi|hiya|hello|hey|dear|greetings|morning|afternoon|evening|hallo|hola|bonjour)(?: there| again)?,? "
_PARTING = (
    r"\b(?:regards|sincerely|thanks|thanks again|thank you|thx|cheers|best|wishes|yours|warmly|sorry|welcome)"
    r"(?:[,.!]?\s{1,4})|(?:^|\s)[-–—~]{1,2} ?|"
    r"\b(?:sorry|thanks?|apolog\w+|welcome|of course|no problem|no worries|sure|good news)\b[^.!?,\n]{0,30}, "
)
_TITLES = ("mr", "mrs", "ms", "mx", "miss", "dr", "prof", "herr", "frau")
_TITLE = rf"\b(?:{'|'.join(_TITLES)})\.? "
_INTRODUCTION = (
    r"\b(?:this is|it['’]s|(?<=hi )its|i['’]?m|i am|name(?:['’]s| is|d|:| of)?|"
    r"call me|tell|on behalf of|attn:?|from:|"
    r"(?:sp(?:oke|eak|eaking|oken)|talk(?:ed)?|chatt?e?d?) (?:to|with)|"
    r"(?:my|our|your|his|her) (?:wife|husband|partner|son|daughter|mother|mum|mom|father|dad|sister|brother|friend|"
    r"colleague|neighbou?r|boss|manager|assistant|agent|driver|courier)(?: is)?,?) "
)
_CUE = re.compile(rf"(?i)(?:(?P<sure>{_GREETING}|{_TITLE})|{_PARTING}|{_INTRODUCTION})\Z")
_CLOSES = re.compile(r" ?(?:[,.!:;\n)–—]|- |\Z)| (?:here|speaking)\b")
_OPENS_A_SENTENCE = re.compile(r"(?:\n|[.!?] ) *\Z")
_NO_PERSON_AFTER = re.compile(r"(?i)\b(?:the|an?|in|at|near|on)\s\Z")
_BEFORE_A_PERSON = frozenset(("ask", "for", "from", "to", "with", "under", "by"))
_PLACE_OPENERS = frozenset(("san", "santa", "los", "las", "new", "st", "saint", "fort", "lake", "mount", "port", "rio"))
_THINGS = (
    "street road avenue drive square city river island bay beach airport station bank university college school "
    "hospital museum hotel centre center company group corp solutions inc ltd llc gmbh pro plus mini premium express "
    "team support customer service sir madam all everyone folks guys friend bot"
)
_NOBODY = frozenset(_THINGS.split())
_LIMIT = re.compile(
    r"(?i)(?:max|min)\.? (?:[$£€]?\d{1,5}(?![\d -]{3})|(?:size|weight|length|width|height|depth|number|amount"
    r"|order|file|limit|speed|load|quantity|price|value|spend|age|capacity|temperature|duration)s?\b)"
)


class Token(NamedTuple):
    start: int
    end: int
    plain: str
    capital: bool
    """It begins with a capital, and is not all capitals."""

    @property
    def word(self) -> Word:
        return word(self.plain)


class Name(NamedTuple):
    words: tuple[str, ...]
    announced: bool
    """The words around it say that it is someone's, as a greeting does. Otherwise it only looks like a name."""


def tokens_of(text: str) -> list[Token]:
    return [
        Token(*each.span(), plain(spelt), spelt[0].isupper() and not spelt.isupper())
        for each in WORD.finditer(text)
        if (spelt := each["word"])
    ]


def words_of(name: str) -> tuple[str, ...]:
    """Without titles, initials and particles."""
    tokens = tokens_of(re.sub(rf"(?i){_TITLE}", "", name))
    return tuple(each.plain for each in tokens if each.capital or (len(each.plain) > 1 and each.plain not in PARTICLES))


def is_name(value: str, *, expected: bool) -> bool:
    """Whether a whole cell is a name. `expected` says that its heading is one for people."""
    if not (words := words_of(value)) or len(words) > _LONGEST or re.search(r"[\d@/?!:\[]", value):
        return False
    kinds = [word(each) for each in words]
    if not _NOBODY.isdisjoint(words) or any(each.ordinary and not each.listed for each in kinds):
        return False
    if expected:
        return any(each.listed or each.strange for each in kinds)
    return kinds[0].given and any(each.name for each in kinds) and " ".join(words) not in places()


def is_limit(text: str, at: int) -> bool:
    """Whether the word there is the "Max" of "Max size"."""
    return bool(_LIMIT.match(text, at))


def names_in(text: str) -> Iterator[Name]:
    # An initial is part of the gap between two words, and America/Lima or Cnp1 is an identifier.
    tokens = [each for each in tokens_of(text) if len(each.plain) > 1 and not _in_identifier(text, each)]
    at = 0
    while at < len(tokens):
        first, found = tokens[at], None
        kind = first.word
        if (first.capital or kind.given or kind.name or kind.strange) and first.plain not in _TITLES:
            run = _run(text, tokens, at)
            if _NOBODY.isdisjoint(each.plain for each in run) and not is_limit(text, first.start):
                found = _announced(text, run) or _listed(text, run, tokens[at - 1] if at else None)
        if found:
            yield found
        at += len(found.words) if found else 1


def _in_identifier(text: str, token: Token) -> bool:
    around = text[token.start - 1 : token.start] + text[token.end : token.end + 1]
    return any(each in "/_" or each.isdecimal() for each in around)


def _run(text: str, tokens: Sequence[Token], at: int) -> list[Token]:
    """The token, and those after it that could be more of the same name."""
    run, last = [tokens[at]], tokens[at]
    for each in tokens[at + 1 : at + _LONGEST + 2]:
        if not _GAP.fullmatch(text, last.end, each.start) or len(run) == _LONGEST:
            break
        kind, last = each.word, each
        if each.plain in PARTICLES and not each.capital:
            continue
        if text[each.start - 1] == "-":
            fits = kind.listed or kind.strange or each.capital
        elif run[0].capital:
            ends = not kind.everyday and not run[0].word.ordinary and bool(_CLOSES.match(text, each.end))
            fits = each.capital and (kind.listed or not kind.ordinary or each.plain in _NOBODY or ends)
        elif len(run) == 1:
            rare = not kind.ordinary and (kind.listed or kind.strange or (run[0].word.name and len(each.plain) < 5))
            fits = not each.capital and (rare or (kind.family and not kind.everyday))
        else:
            fits = kind.name
        if not fits:
            break
        run.append(each)
    return run


def _announced(text: str, run: Sequence[Token]) -> Name | None:
    first, kind, more = run[0], run[0].word, len(run) > 1
    before, after = text[max(first.start - _REACH, 0) : first.start], text[run[-1].end : run[-1].end + _REACH]
    cue, closed = _CUE.search(before), bool(_CLOSES.match(after))
    if not cue:
        signs = _OPENS_A_SENTENCE.search(before) and not after.strip(" .\r\n")
        speaks = re.match(r" here\b[,.!: ]", after) and not re.search(r"\w \Z", before)
        fits = bool(signs or speaks) and (
            kind.name or (kind.strange and (first.capital or more)) or (kind.given and more)
        )
    elif kind.ordinary:
        # "Hi Will," and "Mr Brown", but not "Hi, Will you help?" or "hello may i ask".
        alone = closed if kind.everyday or not first.capital else True
        alone = alone and (first.capital or bool(cue["sure"]) or before.endswith(("\n", "- ")))
        fits = (kind.given or (kind.family and bool(cue["sure"]))) and (alone or (more and run[1].word.family))
    elif first.capital:
        fits = not kind.english or kind.name or (bool(cue["sure"]) and closed) or more
    else:
        fits = kind.name or (kind.strange and len(first.plain) > 3 and (more or closed))
    return Name(tuple(each.plain for each in run), True) if fits else None


def _listed(text: str, run: Sequence[Token], previous: Token | None) -> Name | None:
    words, first = tuple(each.plain for each in run), run[0].word
    if not _PLACE_OPENERS.isdisjoint((words[0], previous and previous.plain)) or max(map(len, words)) < 3:
        return None
    sure = len(run) > 1 and first.given and first.name and run[1].word.name
    fits = _could_be_full(text, run) if len(run) > 1 else _could_be_given(text, run[0], previous)
    if not fits or " ".join(words) in places() or " ".join(words[:2]) in places():
        return None
    start = run[0].start
    return Name(words, False) if sure or not _NO_PERSON_AFTER.search(text, max(start - 6, 0), start) else None


def _could_be_given(text: str, token: Token, previous: Token | None) -> bool:
    if not (token.word.given and token.word.name):
        return False
    if not token.capital:
        return bool(previous and previous.plain in _BEFORE_A_PERSON and not text[token.start].isupper())
    # "Air Jordan" and "Kettle Nova" are things.
    return not (previous and previous.capital and previous.end + 1 == token.start and _inside(text, previous))


def _could_be_full(text: str, run: Sequence[Token]) -> bool:
    first, second = run[0].word, run[1].word
    if not run[0].capital:
        if first.given and first.name:
            return second.name or min(len(each.plain) for each in run) > 2
        unlike_a_word = second.family and second.name and len(run[1].plain) > 3
        return unlike_a_word and (
            first.name or ((first.strange or (first.given and not first.everyday)) and not second.english)
        )
    if first.ordinary:
        asks = first.everyday and not _inside(text, run[0])
        return first.given and (second.family or (not asks and (second.name or second.strange)))
    return first.name or second.name or second.strange or (first.strange and second.family)


def _inside(text: str, token: Token) -> bool:
    """Whether the token is inside a sentence, where a capital means something."""
    return bool(re.search(r"[\w,] \Z", text[max(token.start - 2, 0) : token.start]))
