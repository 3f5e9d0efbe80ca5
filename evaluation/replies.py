"""The statements of a long reply that carry information, without the courtesies around them. The cues are English."""

import re
from collections.abc import Iterable, Iterator, Mapping
from statistics import median
from typing import Any

import dspy

from honed.core.errors import Refused
from honed.data.mail import body_of, is_greeting
from honed.data.stand_ins import PLACEHOLDER
from honed.retrieval.languages import language_of
from honed.retrieval.sentences import sentences

LONG = 20
"""Words. A reference of this length is a reply, and no longer a span."""

_WE = r"(?:(?:i|we)(?:'m|'re|'d|'ll| am| are| do| would| will)? )?"
_VERY = r"(?:(?:so|very|really|truly|terribly|sincerely|completely|totally|fully|always|more than|can|do) ){0,3}"
_COURTESY = re.compile(
    r"(?:(?:oh no|first of all|first|again|once again|and|but|as always|in the meantime|otherwise|please),? )*(?:"
    rf"{_WE}{_VERY}(?:sorry|apologi[sz]e|regret|appreciate|understand|hear you|(?:see|imagine|know) (?:how|why)"
    r"|(?:be )?(?:happy|glad|pleased|delighted|here) (?:to|you|that|if|for)|hope|look(?:ing)? forward|value your)\b"
    r"|(?:(?:accept )?(?:my|our) )?(?:sincere(?:st)? )?apologies|(?:many )?thanks?\b|hopefully (?:this|that)"
    r"|(?:that's|that is|what) an? \w+ question|(?:great|good|excellent) question|congratulations|welcome (?:to|back)"
    r"|(?:that|this|it) (?:must (?:be|have been)|sounds|is|'s) (?:\w+ )?(?:frustrat|annoy|stress|worr|upset|disappoint)"
    r"|(?:no (?:problem|worries)|not to worry|don't worry|of course|sure|absolutely|certainly|good news)(?=\W*$|[,:!])"
    r"|(?:you're|you are) (?:very )?welcome|have an? (?:\w+ ){1,4}?(?:day|week|weekend|evening|trip|one)\b"
    r"|enjoy (?:your|the)|(?:safe|happy) \w+(?:s|ing)\W*$|good luck|best of luck|take care\W*$|wishing you"
    r"|let me (?:help|look|check|explain|clarify|see)|i can (?:\w+ )?help|(?:do not|don't) hesitate"
    r"|(?:just )?let (?:me|us) know(?: if| how| whether| should|\W*$)"
    r"|feel free to (?:reach|contact|ask|get|reply|write)"
    r"|your (?:\w+ ){1,3}(?:is|are) (?:very )?important to us|(?:my name is|this is) \S+(?: from .*| and .*)?\W*$)",
    re.IGNORECASE,
)
_MORE_HELP = re.compile(
    r"\b(?:any(?:thing)? (?:else|other|further|more)|(?:further|more|other|additional|any) (?:questions?|help"
    r"|assistance|concerns|queries))\b.{0,150}(?:\?|\b(?:know|reach|ask|reply|touch|contact|here|help|write|shout|line)\b)"
    r"|\b(?:reach out|reply|get in touch|contact us|write back|here)\b.{0,150}"
    r"\b(?:anything else|questions|need (?:us|more))",
    re.IGNORECASE,
)
# Where a courtesy gives way to a statement: "Sorry for the wait, but refunds take five days."
_TURN = re.compile(
    r"[;:]\s+|\s[-\u2013]\s|\s?\u2014\s?|,? (?:but|however),? |\bto (?:say|confirm|tell you|let you know) (?:that )?"
    r"|,\s+(?:and )?(?=(?:i|we|you|your|our|the|it|this|there|all)\b)",
    re.IGNORECASE,
)
_MARKER = re.compile(r"^(?:[-*+•]|\d{1,2}[.)]|P\.? ?S\.?:?)\s+")
_WORD = re.compile(r"\w+")
_FILLER = re.compile(
    r"an?|the|is|are|was|for|to|of|at|on|in|and|or|y?our|my|you|name|email|address|phone|number|order|ticket|case"
    r"|reference|ref|account|id|customer|support|team"
)
"""Words that say nothing once the placeholder beside them is gone."""


def key_facts_in(reply: str) -> list[str]:
    """Its sentences, less greetings, apologies, thanks, offers of more help, the signature and quoted mail."""
    text = body_of(reply).text.replace("\u2019", "'")
    if is_greeting(text):
        return []
    said = (_MARKER.sub("", " ".join(text[start:end].split())) for start, end in sentences(text))
    return list(dict.fromkeys(fact for sentence in said for fact in _statement_in(sentence)))


def accepted(labels: Any) -> list[str]:
    return [each for each in labels.get("answers") or [labels.get("answer")] if isinstance(each, str) and each]


def require_answers(example: dspy.Example, prediction: dspy.Prediction) -> None:
    has_answer = isinstance(prediction, dspy.Example) and "answer" in prediction
    if not has_answer or ("answers" not in example and "answer" not in example):
        raise Refused('This metric compares an output "answer" with a column "answer" or "answers". One is missing.')


def reply_of(example: dspy.Example, prediction: dspy.Prediction) -> str:
    """What the program said, which is nothing if it abstained."""
    require_answers(example, prediction)
    return "" if prediction.get("abstained") or prediction.answer is None else str(prediction.answer).strip()


def unread(example: dspy.Example, reply: str) -> dspy.Prediction | None:
    """The score, if the row is unanswerable or there is no reply, and so nothing has to be read."""
    if not accepted(example):
        return dspy.Prediction(score=float(not reply), feedback="No answer should be given to this." * bool(reply))
    return None if reply else dspy.Prediction(score=0.0, feedback="It gave no answer, and there is one.")


def asked_in(example: dspy.Example) -> str:
    """The row's text inputs."""
    names = example._input_keys or ("question", "text")
    return "\n".join(value for name, value in example.items() if name in names and isinstance(value, str))


def listed_facts(labels: Any) -> list[str]:
    """The row's own `key_facts`, if it has any."""
    given = labels.get("key_facts")
    return list(map(str, given)) if isinstance(given, list) else []


def wanted_facts(labels: Any) -> list[list[str]]:
    """The facts of each accepted reply that has any. The row's own `key_facts` stand for them all."""
    return [given] if (given := listed_facts(labels)) else list(filter(None, map(key_facts_in, accepted(labels))))


def are_long(rows: Iterable[Mapping[str, Any]]) -> bool:
    """Whether the typical one of these rows' labels is a reply, or a list of key facts."""
    lengths = [LONG if listed_facts(each) else len(said[0].split()) for each in rows if (said := accepted(each))]
    return bool(lengths) and median(lengths) >= LONG


def are_english(rows: Iterable[Mapping[str, Any]]) -> bool:
    return language_of(" ".join(text for each in rows for text in accepted(each))) == "english"


def _statement_in(sentence: str) -> Iterator[str]:
    while _COURTESY.match(sentence):
        if not (turn := _TURN.search(sentence)):
            return
        sentence = sentence[turn.end() :]
    bare = PLACEHOLDER.sub(" ", sentence)
    informs = [word for word in _WORD.findall(bare.casefold()) if bare == sentence or not _FILLER.fullmatch(word)]
    leads_in = sentence.endswith(":") and len(informs) < 6
    if informs and not leads_in and not (_MORE_HELP.search(sentence) and not re.search(r"\d|@|://", bare)):
        yield sentence[0].upper() + sentence[1:] if re.match(r"[a-z']+ ", sentence) else sentence
