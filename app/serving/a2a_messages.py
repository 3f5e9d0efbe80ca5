"""What an A2A message says to its task."""

from typing import Any

from a2a import types
from a2a.helpers import get_data_parts
from a2a.utils import errors
from pydantic import ValidationError

from honed.app.serving.a2a_tasks import INPUT_REQUIRED, Held
from honed.app.serving.deciding import Decision
from honed.core.validation import explain
from honed.programs.assisting.confirming import confirming, verdict
from honed.signatures.actions import Call
from honed.tools.a2a.parts import with_integers

_HOW = 'Send a data part such as {"action": "approve"} or {"action": "reject"}'


def moves_on(held: Held, message: types.Message, *, unseen: bool) -> bool:
    """Not one that is sent again, nor one whose sender has not seen what the task now waits for."""
    if message.context_id not in ("", held.task.context_id):
        raise errors.InvalidParamsError("The task belongs to another context.")
    if not message.task_id or any(each.message_id == message.message_id for each in held.task.history):
        return False
    if held.task.status.state != INPUT_REQUIRED:
        raise errors.UnsupportedOperationError("The task waits for no input. Send this without a taskId.")
    return not unseen


def decisions_in(held: Held, text: str, data: dict[str, Any] | None) -> dict[str, Decision]:
    """Words decide only the writes that the caller confirms, whatever roles the key has."""
    if data is None:
        asked = confirming(held.approvals)
        if not asked or (said := verdict(text, asked)) not in ("yes", "no"):
            return {}
        return {each.id: Decision(action="approve" if said == "yes" else "reject") for each in asked}
    ids = [each.id for each in held.approvals]
    if (named := data.get("approval", ids[0] if len(ids) == 1 else None)) not in ids:
        raise errors.InvalidParamsError(f'Set "approval" to one that waits: {", ".join(ids)}.')
    try:
        return {named: Decision.model_validate({key: value for key, value in data.items() if key != "approval"})}
    except ValidationError as error:
        raise errors.InvalidParamsError(f"{explain(error)} {_HOW}.") from None


def reminder(held: Held) -> str:
    calls = ", ".join(str(Call(name=each.name, arguments=each.arguments)) for each in held.approvals)
    if confirming(held.approvals):
        return f"Please confirm: {calls}\nSay yes or no. For anything else, start a new task."
    first = held.approvals[0]
    if first.state == "unknown":
        return f'This may have taken effect: {calls}\nSend {{"action": "resolve", "happened": true or false}}.'
    return f'This still waits for "{first.approver}": {calls}\n{_HOW}, if that is you.'


def data_in(message: types.Message) -> dict[str, Any] | None:
    if any(each.WhichOneof("content") not in ("text", "data") for each in message.parts):
        raise errors.ContentTypeNotSupportedError("Send text parts or a data part. Files are not read.")
    try:
        found = get_data_parts(message.parts)
    except ValueError:
        raise errors.InvalidParamsError("A data part cannot hold NaN or Infinity.") from None
    if len(found) > 1 or not all(isinstance(each, dict) for each in found):
        raise errors.InvalidParamsError("Send at most one data part, which is a JSON object.")
    return with_integers(found[0]) if found else None
