"""A remote agent's card as tools, and its tasks as what a model reads."""

from functools import partial
from typing import Any

from a2a import types
from a2a.types import TaskState

from honed.core.errors import InputError
from honed.core.run import Caller
from honed.signatures.actions import ToolSpec
from honed.tools.a2a.parts import told
from honed.tools.a2a.peer import Peer
from honed.tools.endings import UNFINISHED
from honed.tools.errors import OutcomeUnknown, ToolError
from honed.tools.policy import Policy
from honed.tools.remote import excerpt, tool_name
from honed.tools.tool import Tool

LONGEST_DESCRIPTION = 1000
_GRACE = 5.0
"""Seconds in which a task that ran out of time can still be cancelled."""


def tools_of(peer: Peer) -> list[Tool]:
    try:
        card = peer.card()
    except (ToolError, OutcomeUnknown, ConnectionError) as error:
        raise InputError(f"The A2A agent {peer.name} cannot be used. {error}") from None
    specs = _specs(peer.name, card)

    def run(arguments: dict[str, Any], caller: Caller) -> str:
        return _result(peer.name, specs[1].name, peer.send(card, caller, arguments["message"], arguments.get("task")))

    def offered_now(place: int) -> ToolSpec:
        nonlocal card
        card = peer.card()
        return _specs(peer.name, card)[place]

    # A second try would begin the whole task again.
    policy, personal = Policy(timeout=peer.timeout + _GRACE, retries=0), peer.roles is not None
    asking = Tool(
        specs[0],
        lambda arguments, caller: run({"message": arguments["message"]}, caller),
        policy,
        personal=personal,
        offered_now=partial(offered_now, 0),
    )
    return [asking, Tool(specs[1], run, policy, personal=True, offered_now=partial(offered_now, 1))]


def _specs(given: str, card: types.AgentCard) -> list[ToolSpec]:
    name = tool_name(given, ())
    about = " ".join(dict.fromkeys([card.description, *(each.description for each in card.skills)]))
    return [
        _spec(
            name,
            f"Give a task to the agent {given}. {excerpt(about, LONGEST_DESCRIPTION)}",
            message="The request, with every detail that it needs. It does not see this conversation.",
        ),
        _spec(
            tool_name(f"{name}_reply", [name]),
            f"Answer what {given} asked about a task.",
            task="The id that came with its question.",
            message="The answer, from what the user has said.",
        ),
    ]


def _spec(name: str, description: str, **texts: str) -> ToolSpec:
    properties = {key: {"type": "string", "minLength": 1, "description": about} for key, about in texts.items()}
    parameters = {"type": "object", "properties": properties, "required": list(texts)}
    return ToolSpec(name=name, description=description.strip(), parameters=parameters)


def _result(name: str, reply_tool: str, reply: types.Task | types.Message) -> str:
    if isinstance(reply, types.Message):
        return told([reply.parts])
    said, made = told([reply.status.message.parts]), told(each.parts for each in reply.artifacts)
    match reply.status.state:
        case TaskState.TASK_STATE_COMPLETED:
            return "\n".join(dict.fromkeys(filter(None, [made, said])))
        case TaskState.TASK_STATE_INPUT_REQUIRED:
            # The id comes first, since a long result is cut at its end.
            return (
                f'{UNFINISHED}{name} needs input on the task "{excerpt(reply.id, 200)}". If the user has given the '
                f"answer, pass it on with {reply_tool}. If not, tell the user. {name} says: {said or made}"
            )
        case TaskState.TASK_STATE_REJECTED:
            raise ToolError(f"{name} refused: {excerpt(said) or 'it gave no reason.'}")
        case TaskState.TASK_STATE_AUTH_REQUIRED:
            return f"{UNFINISHED}{name} needs the user to sign in, which cannot be done from here. It says: {said}"
    # An agent that fails halfway may have done part of the work.
    raise OutcomeUnknown(f"{name} did not finish: {excerpt(said or made) or 'it gave no reason.'}")
