"""Filling a prompt up to the model's limit, the most needed first. The rules have had their room already."""

from collections.abc import Callable, Sequence

from honed.signatures.actions import Turn
from honed.signatures.conversing import Background

JOINT = 8
"""Tokens for what stands between two pieces: a speaker's name, or a chat template's marks."""
LONGEST_TURN = 2000
"""Characters of an earlier message that a prompt repeats."""

Count = Callable[[str], int]


def assemble(whole: Background, evidence: Sequence[str], room: int, count: Count) -> tuple[Background, list[int]]:
    """What fits in `room` tokens, and the places of the evidence that does, which is given best first.

    Notes come first, then evidence, then turns from the latest back, then the summary.
    """
    left = room

    def fits(text: str, joint: int = JOINT) -> bool:
        nonlocal left
        if (cost := count(text) + joint) > left:
            return False
        left -= cost
        return True

    notes = tuple(each for each in whole.notes if fits(each))
    kept = [at for at, each in enumerate(evidence) if fits(each, 1)]
    turns: list[Turn] = []
    for turn in reversed(whole.turns if len(kept) == len(evidence) else ()):
        if not fits((short := _shortened(turn)).content):
            break
        turns.insert(0, short)
    summary = ending_within(whole.summary, left - JOINT, count) if len(kept) == len(evidence) else ""
    return Background(notes=notes, turns=tuple(turns), summary=summary), kept


def ending_within(text: str, room: int, count: Count) -> str:
    """The text, or as much of its end as fits."""
    while text and (tokens := count(text)) > room:
        text = text[len(text) - min(len(text) * max(room, 0) // tokens, len(text) - 1) :].partition(" ")[2]
    return text


def _shortened(turn: Turn) -> Turn:
    if len(turn.content) <= LONGEST_TURN:
        return turn
    return Turn(role=turn.role, content=f"{turn.content[: LONGEST_TURN // 2]} ... {turn.content[-LONGEST_TURN // 2 :]}")
