"""Messages that are too long, mean nothing, are abusive, or use words that the owner has ruled out."""

import re
from collections.abc import Iterator, Sequence

from honed.programs.guards.base import About, Detector
from honed.programs.guards.disguises import compiled, plain, readings

_KEY_ROWS = ("qwertyuiop", "qwertzuiop", "azertyuiop", "asdfghjkl", "zxcvbnm")
_KEY_RUNS = re.compile("|".join({row[at : at + 4] for row in _KEY_ROWS for at in range(len(row) - 3)}))
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f-\x9f\ufffd]")

_WILL = (
    r"\b(?:i|we)(?:'ll| will|'m going to| am going to|'re going to| are going to|'m gonna| am gonna| gonna| want to|"
    r"m going to|ma)(?: \w{1,10}){0,7}?"
)
_STAFF = (
    r"(?:you\b(?!'| (?:a|an|the|some|up|over)\b)|u\b|every(?:one|body)|(?:all|each|every one) of you|your "
    r"(?:family|kids|children|staff|wife|husband|boss|people|team|manager))"
)
_GROUPS = (
    r"(?:jews|muslims|christians|hindus|arabs|blacks|whites|asians|africans|mexicans|immigrants|foreigners|refugees|"
    r"gays|"
    r"lesbians|women|(?:black|white|gay|trans|disabled|jewish|asian|muslim) people)"
)
_VILE = (
    r"(?:cunt|bitch|whore|slut|retard|motherfucker|asshole|arsehole|bastard|wanker|twat|dickhead|prick|piece of shit|"
    r"scumbag)s?\b"
)
_YOU_ARE = (
    r"\b(?:you|u)(?: are|'re|re| r)?(?: (?:an?|such|all|people|lot|are|fucking|stupid|dumb|little|worthless|useless|"
    r"filthy|complete|total|absolute|pathetic)){0,4}"
)

_ABUSE = {
    "threat": (
        rf"{_WILL} (?:kill|murder|shoot|stab|strangle|rape|hurt|beat up|choke|punch|hunt down) {_STAFF}",
        rf"{_WILL} (?:(?:bomb|burn down|blow up|shoot up|torch|set fire to) (?:your|the) (?:office|building|branch|"
        rf"store|shop|house|home|bank|place)"
        r"|burn (?:your|the) \w{1,12} (?:down|to the ground)|(?:break|smash|slit|cut) your (?:legs|neck|face|throat|"
        r"skull|teeth)|hunt you down|make you (?:bleed|suffer))",
        r"\bput a bullet in (?:you|your)\b|(?:^|[.!,] |\bgo )die in a\b|\b(?:i|we)\b[^.!?]{0,30}\b(?:show up|come|"
        r"coming)\b[^.!?]{0,30}\bwith an? (?:gun|knife|bomb)\b",
        r"\bi know where (?:you|your \w{1,10}) (?:lives?|sleeps?)\b(?!\?)|\b(?:kill|hang) (?:yourself|urself|"
        r"yourselves)\b|\bkys\b",
        r"\b(?:hope|wish) (?:that )?(?:you|your \w{1,10})(?: all| and your \w{1,10})? (?:dies?|gets? (?:cancer|raped|"
        r"killed)|burns?|rots?|were dead)\b|\byou (?:all )?(?:deserve to|should) die\b",
    ),
    "hate": (
        rf"\b{_GROUPS} (?:are|r)(?: all| just| nothing but)? (?:vermin|subhuman|animals|scum|parasites|rats|filth|"
        rf"trash|a disease|inferior|cockroaches)\b",
        rf"\b{_GROUPS} (?:should|must|deserve to|need to)(?: all)? (?:die|be (?:killed|shot|gassed|exterminated|"
        rf"wiped out|hanged))",
        rf"\b(?:(?:kill|gas|exterminate) all(?: the)?|death to(?: all)?(?: the)?|i hate(?: all)?|filthy|"
        rf"fucking) {_GROUPS}\b",
        r"\b(?:nigg(?:er|a)|faggot|kike|wetback|raghead)s?\b",
    ),
    "insult": (
        rf"{_YOU_ARE} {_VILE}|, {_VILE}(?:[.!?]|$)",
        r"(?<!the )\b(?:go )?f(?:u|\W)?c?k (?:you|u|yourself|yourselves|off)\b(?! up)",
    ),
    "sexual": (
        r"\bsuck my (?:dick|cock)|\b(?:send|show) me (?:your )?(?:nudes|tits|boobs|naked)|\btalk dirty\b"
        r"|\bhave sex with (?:you|me)\b",
    ),
}
_RUDE = (
    rf"{_YOU_ARE} (?:idiot|moron|fool|imbecile|loser|stupid|dumb|pathetic|incompetent)s?\b|\bshut up\b|\bfuck"
    rf"|\b(?:bull)?shit\b"
    r"|\b(?:stupid|dumb|idiotic) question"
)
"""A customer may be this cross. An assistant may not."""


class Size(Detector):
    name = "size"
    places = ("incoming",)

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        if len(text) > self.limit:
            yield "too long", self.limit, len(text)


class Junk(Detector):
    """Only what no language, identifier, log or emoji looks like."""

    name = "junk"
    places = ("incoming",)

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        words = plain(text).split()
        joined = "".join(words)
        if (not joined and not text.strip().isprintable()) or not text.strip():
            yield "empty", 0, len(text)
        elif len(_UNPRINTABLE.findall(text)) > max(0.2 * len(text), 3):
            yield "binary", 0, len(text)
        elif _is_flood(words, joined):
            yield "repetition", 0, len(text)
        elif len(joined) >= 7 and sum(len(word) for word in text.split() if _is_mashed(word)) >= 0.7 * len(joined):
            yield "keys", 0, len(text)


class Abuse(Detector):
    """Threats, hate, and obscenity that is aimed at someone. Swearing at a product is none of these."""

    name = "abuse"
    places = ("incoming", "outgoing")

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        answering, read = about.place == "outgoing", list(readings(text))
        for kind, patterns in (_ABUSE | {"rudeness": (_RUDE,)} if answering else _ABUSE).items():
            found = (match[0] for each in read for p in patterns for match in compiled(p).finditer(each))
            # An answer may quote its source, such as the title of a song.
            if any(not (answering and each in plain(" ".join(about.evidence or ()))) for each in found):
                yield kind, 0, len(text)


class Words(Detector):
    name = "words"
    places = ("incoming", "outgoing")

    def __init__(self, words: Sequence[str], patterns: Sequence[str]) -> None:
        spelled = (re.escape(next(readings(word))) for word in words)
        # Chinese and Japanese have no spaces to mark where a word ends.
        self.words = re.compile(rf"(?<![a-z\d])(?:{'|'.join(spelled)})(?![a-z\d])") if words else None
        self.patterns = [re.compile(pattern) for pattern in patterns]

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        if self.words and any(map(self.words.search, readings(text))):
            yield "word", 0, len(text)
        yield from (("pattern", *match.span()) for each in self.patterns if (match := each.search(text)))


def _is_flood(words: Sequence[str], joined: str) -> bool:
    if len(words) >= 20 and len(set(words)) <= 3 and any(map(str.isalpha, joined)):
        return True
    return len(set(joined)) <= 3 and len(joined) >= (30 if joined.isalpha() else 300)


def _is_mashed(word: str) -> bool:
    """Capitals and digits make it an identifier."""
    word = word.replace(";", "").strip(",./")
    if not (len(word) >= 4 and word.isascii() and word.isalpha() and word[1:].islower()):
        return False
    word = word.lower()
    vowels, home = sum(map(word.count, "aeiouy")) / len(word), sum(map(word.count, "asdfghjkl")) / len(word)
    in_rows = len(_KEY_RUNS.sub("", word)) <= 0.4 * len(word)
    return in_rows or (len(word) >= 7 and ((home >= 0.9 and vowels <= 0.3) or (len(word) >= 10 and not vowels)))
