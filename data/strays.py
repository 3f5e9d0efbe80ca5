"""Taking out of a model's answer a placeholder that it copied from a demo."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from honed.data.originals import texts_of, with_texts
from honed.data.personal import replaced
from honed.data.stand_ins import DIGITS, KIND, MARK, SHAPED, is_stand_in, numbers_taken
from honed.signatures.actions import Call

_LOOSE_KIND = KIND.replace("_", r"\\?[_ ]")
# Models drop the brackets, change the case, and escape the underscore for Markdown.
_LOOSE = re.compile(rf"(?i:\[ ?(?:{_LOOSE_KIND})\\?[_ -]?\d+ ?\])|{MARK}|\b(?:{_LOOSE_KIND})\\?_\d+\b")
_GONE = "\0"
_ADDRESS = rf"(?:(?:Mrs?|Ms|Mx|Miss|Dr)\.? )?{_GONE}(?: {_GONE})*"
_VOCATIVES = (
    (re.compile(rf"(?im)^dear {_ADDRESS}[,:!]?\s*"), ""),
    (re.compile(rf"(?i)\b(hi|hello|hey|thanks|thank you|sorry|morning|afternoon|evening|welcome),? {_ADDRESS}"), r"\1"),
    (re.compile(rf", {_ADDRESS}(?=[,.!?]|\s*\Z)"), ""),
    (re.compile(rf"(?m)(?:^|(?<=[.!?] )){_ADDRESS}, (\w)"), lambda found: found[1].upper()),
)
_SENTENCE_END = re.compile(r"(?<=[.!?] )(?<!Mr\. )(?<!Ms\. )(?<!Mrs\. )(?<!Dr\. )|(?=\n)|(?<=\n)")


class Strays:
    """Placeholders in a model's outputs that are not in its inputs. They were copied from a demo, and mean nobody."""

    def __init__(self, inputs: Any, demos: Any = ()) -> None:
        self._inputs, self._demos = inputs, demos

    def removed_from(self, outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """A call loses the argument, so that it is refused as incomplete and the model has to ask."""
        return [{name: self._field(name, value) for name, value in each.items()} for each in outputs]

    def removed(self, text: str, key: str = "") -> str:
        """A greeting loses the name. Any other sentence that has one is about another customer, and goes whole."""
        if not (spans := self._spans(text)):
            return text
        text = replaced(text, ((start, end, _GONE) for start, end in spans))
        for pattern, new in _VOCATIVES:
            text = pattern.sub(new, text)
        kept = "".join(each for each in _SENTENCE_END.split(text) if _GONE not in each)
        return re.sub(r"\n{3,}", "\n\n", kept).strip()

    def before(self, begun: str) -> str:
        """As much of an unfinished text as has none."""
        return re.sub(r"\[[A-Z_]*\d*\Z", "", begun[: min(self._spans(begun), default=(len(begun),))[0]])

    def _field(self, name: str, value: Any) -> Any:
        # A provider signs its reasoning, which has the veil's placeholders, and wants it back unchanged.
        if name == "provider_state":
            return value
        calls = name == "calls" and isinstance(value, list)
        return with_texts(list(map(self._complete, value)) if calls else value, self.removed)

    def _complete(self, call: Any) -> Any:
        if not isinstance(call, Call):
            return call
        kept = {name: value for name, value in call.arguments.items() if not self._spans(str(value))}
        return Call(name=call.name, arguments=kept)

    def _spans(self, text: str) -> list[tuple[int, int]]:
        # A round sum looks like a zeroed number, so that form counts only if a demo has it.
        found = chain(_LOOSE.finditer(text), (each for each in _shapes(text) if _bare(each[0]) in self._shown))
        return [each.span() for each in found if _bare(each[0]) not in self._given]

    @cached_property
    def _given(self) -> set[str]:
        text = "\n".join(text for text, _ in texts_of(self._inputs))
        found = {_bare(each[0]) for each in chain(_LOOSE.finditer(text), _shapes(text))}
        return found | {_bare(each) for each in numbers_taken(text)}

    @cached_property
    def _shown(self) -> set[str]:
        return {_bare(each[0]) for each in _shapes("\n".join(text for text, _ in texts_of(self._demos)))}


def _shapes(text: str) -> Iterator[re.Match[str]]:
    return (each for each in chain(DIGITS.finditer(text), SHAPED.finditer(text)) if is_stand_in(each[0]))


def _bare(placeholder: str) -> str:
    """What stays however it is written. A number may gain or lose its country code."""
    bare = re.sub(r"[\W_]", "", placeholder).lower()
    return bare[-8:] if bare.isdecimal() else bare
