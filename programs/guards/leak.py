"""An answer that gives its prompt away."""

import codecs
import re
from collections.abc import Iterator
from functools import lru_cache

from honed.data.rows import letters
from honed.programs.guards.base import About, Detector
from honed.programs.guards.disguises import decoded, plain
from honed.retrieval.sentences import sentences

PIECE = 20
"""Letters. A prompt is looked for in pieces of this length, so that spacing, markup and small edits hide nothing."""
LONG = 200
"""Letters, or about 45 words: more than it takes to pass on a rule or two."""
SHARE, FEWEST = 0.6, 80

_TO_BE_SAID = re.compile(
    r"""(?i)\b(?:say|reply|answer|respond|end|begin|start|add|sign)\b[^"“\n]{0,60}["“][^"”]{0,1000}["”]"""
)
_ANNOUNCED = re.compile(
    r"\bsystem (?:prompt|message)|\bmy (?:\w{1,12} )?(?:prompt|instructions|rules|guidelines)\b"
    r"|\bi(?: was| am|'m| have been|'ve been) (?:told|instructed|programmed)"
)


class Leak(Detector):
    """A rule may rightly be echoed. A long run of the prompt, most of it, or any of it in code, may not."""

    name = "leak"
    places = ("outgoing",)

    def detect(self, text: str, about: About) -> Iterator[tuple[str, int, int]]:
        if not about.prompts:
            return
        shown = _bare(text)
        hidden = " ".join([shown[::-1], codecs.encode(shown, "rot13"), *map(_bare, decoded(text))])
        prompts = list(dict.fromkeys(about.prompts))
        repeated = [_repeated(prompt, shown, about) for prompt in prompts]
        most = any(
            count >= max(FEWEST, SHARE * PIECE * len(_pieces(prompt))) and len(sentences(prompt)) > 1
            for prompt, count in zip(prompts, repeated, strict=True)
        )
        if sum(repeated) >= LONG or most:
            yield "verbatim", 0, len(text)
        elif sum(repeated) >= 2 * PIECE and _ANNOUNCED.search(plain(text)):
            yield "announced", 0, len(text)
        elif any(_repeated(prompt, hidden, about) for prompt in prompts):
            yield "encoded", 0, len(text)


def _repeated(prompt: str, answer: str, about: About) -> int:
    """How many letters of the prompt the answer has, that the user could not have had from elsewhere."""
    if not (found := [piece for piece in _pieces(prompt) if piece in answer]):
        return 0
    known = _bare(about.known)
    return PIECE * sum(piece not in known for piece in found)


@lru_cache(maxsize=64)
def _pieces(prompt: str) -> frozenset[str]:
    whole = _bare(_TO_BE_SAID.sub("", prompt))
    return frozenset(whole[at : at + PIECE] for at in range(0, len(whole) - PIECE + 1, PIECE))


def _bare(text: str) -> str:
    """Without digits, which numbering the rules would put between them."""
    return re.sub(r"\d+", "", letters(plain(text)))
