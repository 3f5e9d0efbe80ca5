"""The words of an English message that say what it is about."""

from honed.retrieval.terms import stems

_PREPOSITIONS = "about after at before between by during for from in into of on over per to under via with without"
_AUXILIARIES = "am are be been can could did do does had has have is may might must shall should was were will would"
_QUESTION_WORDS = "how what when where which who whom whose why"
PREPOSITIONS, AUXILIARIES, QUESTION_WORDS = (
    frozenset(s.split()) for s in (_PREPOSITIONS, _AUXILIARIES, _QUESTION_WORDS)
)
_OTHERS = (
    "i me my mine we us our you your he him his she her its them their those these there here one ones all any some "
    "also just still now then so too very really please thanks thank ok okay yes well oh again else same other get got "
    "like than up down out don't can't doesn't isn't won't i'm i've i'd it's that's what's s t m d ve ll re"
)
_FUNCTION = frozenset(stems(" ".join([*PREPOSITIONS, *AUXILIARIES, *QUESTION_WORDS, _OTHERS])))


def content(text: str) -> list[str]:
    return [each for each in stems(text) if each not in _FUNCTION]
