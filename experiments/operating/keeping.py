"""What may be kept of a served turn's text."""

from collections.abc import Collection, Mapping
from typing import Any

from honed.data.personal import KINDS, masked_json, without_images
from honed.experiments.operating.turns import Served
from honed.memory.conversations import Kept
from honed.memory.state import Conversation
from honed.programs.assisting.thread import Thread, cued
from honed.programs.guards.screen import Guards

LONGEST = 50_000
"""Characters. Masking more would take the server's time, and keeping a part would make a false row."""
HISTORY = 4

_NAMES = ("intent", "route", "confidence", "abstained", "status")
"""Outputs that are chosen, not written, and so need no mask."""
_LEFT_OUT = ("reasoning", "guards", "reason", "run_id", "approvals", "escalation", "summary", "sent", "rows")


def hidden_kinds(guards: Guards | None, *, plain: bool) -> Collection[str]:
    """Even plain text has no secret or card in it, nor anything that the guards keep out of a conversation."""
    if not plain:
        return KINDS
    return {"secret", "card", *(guards.settings.kinds("hash", "block") if guards else ())}


def was_blocked(turn: Served, place: str | None = None) -> bool:
    fired = (each for each in turn.events if each.kind == "guard" and each.outputs["blocked"])
    return any(place in (None, each.inputs["place"]) for each in fired)


def follows_up(inputs: Mapping[str, Any]) -> bool:
    return bool(inputs.get("conversation") or inputs.get("history"))


def heard(turn: Served, guards: Guards | None) -> dict[str, Any]:
    """Its inputs, not yet masked, or nothing. An assistant's are as its guards let them in, with the last messages."""
    if turn.decision or turn.ending == "bad_input" or was_blocked(turn, "incoming"):
        return {}
    if guards is None:
        # Pixels would count towards the length past which nothing is kept.
        return without_images(turn.inputs)
    if isinstance(given := turn.inputs.get("conversation"), str) and given:
        earlier = Kept(turn.name, turn.caller, given).before(turn.started, HISTORY)
    else:
        # One more, since it is by the question before it that a password is known.
        earlier = list(Thread(turn.name, (given or [])[-HISTORY - 1 :], guards).past.turns[-HISTORY:])
    text = cued(turn.inputs["text"], Conversation(turns=earlier))
    # A turn that raised may not have come as far as its guards.
    if not turn.outputs and guards.incoming(text).blocked:
        return {}
    return {"text": text} | ({"conversation": [each.model_dump() for each in earlier]} if earlier else {})


def gist(outputs: Mapping[str, Any], *, own: bool) -> dict[str, Any]:
    """What the program chose and said, without documents' text or tools' and queries' rows. `own` keeps its fields."""
    found = {name: value for name, value in outputs.items() if name not in (("reasoning",) if own else _LEFT_OUT)}
    for name in ("hits", "citations"):
        if _all_have(found.get(name), "doc_id"):
            found[name] = list(dict.fromkeys(each["doc_id"] for each in found[name]))
    if "run_id" in outputs and _all_have(found.get("steps"), "action"):
        found["calls"] = [each["action"] for each in found.pop("steps")]
    return found


def kept_text(turn: Served, guards: Guards | None, kinds: Collection[str], *, own: bool) -> dict[str, Any]:
    """Inputs, outputs and error, masked as one: a name that the message announces may stand bare in the answer."""
    inputs, outputs = heard(turn, guards), gist(turn.outputs, own=own)
    names = {} if own else {name: outputs.pop(name) for name in (*_NAMES, "hits", "citations") if name in outputs}
    whole = [inputs, outputs, *filter(None, [turn.error])]
    if not inputs or len(str(whole)) > LONGEST:
        return {"outputs": names}
    # A tool's description is the app's own text, and its schema would not survive a mask.
    whole[0] = {name: value for name, value in inputs.items() if name != "tools"}
    masked, outputs, *error = masked_json(whole, kinds)
    masked |= {"tools": inputs["tools"]} if "tools" in inputs else {}
    return {"inputs": masked, "outputs": names | outputs, "error": "".join(error)}


def _all_have(items: Any, key: str) -> bool:
    return isinstance(items, list) and all(isinstance(each, dict) and key in each for each in items)
