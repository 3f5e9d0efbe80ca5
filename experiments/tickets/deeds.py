"""What a reply says that its writer did, and the tool that could do it. The wordings are English."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from honed.experiments.tickets.sources import Finding
from honed.memory.filling import stated
from honed.models.embedded.encoders import Encoder
from honed.programs.acting.grounding import form_for
from honed.programs.acting.mentions import stems
from honed.programs.acting.picker import Picker
from honed.programs.acting.signals import described
from honed.tools.tool import Tool

_HAVE = r"\b(?:I|we)(?:['’]ve| have| had)?(?: (?:now|just|also|already|\w+ly|(?:gone|went) ahead and))*"
_DONE = r"(?P<verb>\w{2,}[^e\W]ed|reset|(?:re)?sent|set|put|made|paid|given|gave|taken|took|shut|split)\b"
_OWN = re.compile(rf"{_HAVE} (?:\w+ed [^.,]{{0,40}}? and )?{_DONE}", re.I)
_FIRST = re.compile(rf"{_HAVE} {_DONE}", re.I)
_PROMISED = re.compile(
    r"\b(?:I|we)(?:['’]ll| will|['’]m| am|['’]re| are)(?: now| just)? "
    r"(?P<verb>(?:refund|cancel|reset|unlock|replac|credit|reship|resend|issu)\w*)",
    re.I,
)
_PASSIVE = re.compile(
    rf"(?:\b(?:has|have) (?:now |just |already )?been(?: \w+ly)? |\b(?:is|are) now "
    rf"|\byour (?:\w+ ){{1,3}}(?:was|were) |^(?=\w+ (?:as|it|for you)\b|\w+[.!]$)){_DONE}",
    re.I,
)
_ON_ITS_WAY = re.compile(r"\b(?:is|are) (?:now )?on (?:its|their|the) way\b", re.I)
_CONDITION = re.compile(r"\b(?:if|once|when|after|until|unless|whether|that|which|means)\b[^,]*$", re.I)
_HANDED = re.compile(
    r"(?:\b(?:I|we)(?:['’]\w+| have| am| are| will)?(?: now| just| also)?|\bbeen) (?P<verb>escalat\w+"
    r"|(?:pass|forward|refer|hand|transferr?)\w*(?= (?:(?:this|it|you|your \w+) )?(?:on |over )?to\b))",
    re.I,
)
_LOOKED = re.compile(
    rf"{_HAVE} (?:checked|looked)\b|\bI (?:can )?see (?:that|your|from)\b"
    r"|\b(?:our|the) (?:\w+ )?(?:records?|system|tracking|board|logs?) (?:shows?|says?)\b",
    re.I,
)
_NO_DEED = stems(
    "checked looked noticed reviewed received attached included mentioned wanted tried tested asked explained "
    "investigated listed discussed agreed used hoped wondered suggested recommended realised missed outlined linked"
)
_LIGHT = stems("issued processed made put sent arranged applied started initiated submitted given completed")
"""Verbs that leave it to their object to say what was done."""
_OBJECT = re.compile(r" (?:for|to|on|of|and)\b|[,;]")
_ALIKE = [
    stems(each)
    for each in (
        "create raise log open file submit new",
        "update change modify edit amend correct set",
        "remove delete revoke",
        "add grant assign",
        "send sent resent resend dispatch ship post email",
        "book schedule reserve arrange",
        "refund credit reimburse",
        "close resolve",
        "escalate transfer hand pass forward refer",
    )
]


@dataclass(frozen=True)
class Deed:
    kind: Literal["did", "handed over", "looked up"]
    verb: str
    sentence: str


def deed_in(findings: Sequence[Finding], message: str) -> Deed | None:
    """The weightiest one."""
    found = [deed for each in findings for deed in _deeds(each, message)]
    return min(found, key=lambda deed: ("handed over", "did", "looked up").index(deed.kind), default=None)


def _deeds(finding: Finding, message: str) -> Iterator[Deed]:
    fact, on_a_page = finding.fact, finding.standing == "supported"
    if handed := _HANDED.search(fact):
        yield Deed("handed over", handed["verb"].lower(), fact)
    # A page may say "we reset it" of what is always done, but hardly "I have reset it".
    for pattern in (_FIRST, _OWN, _PROMISED, _PASSIVE):
        for match in pattern.finditer(fact):
            general = on_a_page and not re.search(r"\bI\b|['’]ve|\bha(?:s|ve)\b", match[0])
            if not (general or stems(match["verb"]) & _NO_DEED or _CONDITION.search(fact, 0, match.start())):
                yield Deed("did", match["verb"].lower(), fact)
    if (coming := _ON_ITS_WAY.search(fact)) and not _CONDITION.search(fact, 0, coming.start()):
        yield Deed("did", "sent", fact)
    own = [name for name, value in stated(f"{message} {fact}").items() if value in fact and value in message]
    if not on_a_page and (own or _LOOKED.search(fact)):
        yield Deed("looked up", " ".join(["looked up", *own[:1]]), fact)


class Calls:
    """Proposes calls with the agent's own picker, which needs no language model. No tool is run."""

    def __init__(self, tools: Sequence[Tool], encoder: Encoder) -> None:
        self._tools, self._picker = tools, Picker(encoder)

    def propose(self, message: str, deed: Deed | None) -> dict[str, Any] | None:
        """With no deed, a read may still be where the reply came from."""
        writes = deed is not None and deed.kind != "looked up"
        fitting = [each.spec for each in self._tools if (_does(each, deed) if deed and writes else not each.writes)]
        if not fitting:
            return None
        request = f"{message} {deed.sentence}" if deed else message
        choice = self._picker(reading=self._picker.read(request, fitting))
        # The act is known to be the tool's, so it is enough that what it acts on is named too.
        if choice.odds <= 0 and not (
            deed and writes and len(stems(choice.tool) & _acts(deed).union(stems(request))) > 1
        ):
            return None
        tool = next(each for each in fitting if each.name == choice.tool)
        # Many wordings of a summary are right, so only values that the message leaves no choice about are expected.
        arguments = {name: value for name, value in form_for(tool, message).settled.items() if value != message}
        return {"name": tool.name} | ({"arguments": arguments} if arguments else {})


def _does(tool: Tool, deed: Deed) -> bool:
    """Whether it is named for the same act, so that a tool that cancels orders is not taken to refund them."""
    name, _, description = described(tool.spec).partition(": ")
    return tool.writes and bool(_acts(deed) & stems(" ".join([name, *description.split()[:1]])))


def _acts(deed: Deed) -> frozenset[str]:
    verb = stems(deed.verb)
    if verb & _LIGHT:
        verb |= stems(" ".join(_OBJECT.split(deed.sentence.lower().replace(deed.verb, " ", 1))[:1]))
    return verb.union(*(each for each in _ALIKE if each & verb))
