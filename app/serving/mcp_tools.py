"""A served program as MCP tools, and its outputs as their results."""

from typing import Any

from mcp import types

from honed.app.serving.service import Service
from honed.app.serving.shape import said
from honed.app.serving.waiting import approvals_in
from honed.core.parts import walk
from honed.programs.agent import Agent
from honed.tools.policy import CALLER
from honed.tools.remote import tool_name

GET_RUN = "get_run"
_CONVERSATION = {"type": "string", "description": "To go on with a conversation, its id from an earlier result."}
_ABOUT = {"type": "object", "description": "The turn's id, the version that took it, and its usage."}


def name_of(service: Service) -> str:
    return tool_name(service.name, [GET_RUN])


def listed(service: Service) -> list[types.Tool]:
    """The champion's. None of them approves anything."""
    version = service.fleet.champion.version
    shape, agents = version.shape, [part for _, part in walk(version.program) if isinstance(part, Agent)]
    takes, gives = shape.inputs.json_schema(), shape.outputs.json_schema(mode="serialization")
    gives["properties"]["honed"] = _ABOUT
    if shape.keeps_conversations:
        takes["properties"]["conversation"] = gives["properties"]["conversation"] = _CONVERSATION
        takes.pop("$defs", None)
        # After a confirmation the outputs are the agent's, which no router had a part in.
        gives["required"] = ["answer"]
    # What a user's own module does cannot be known.
    writes = version.runs_own_code or any(tool.writes for each in agents for tool in each.tools().tools.values())
    hints = types.ToolAnnotations(
        read_only_hint=not (writes or shape.keeps_conversations),
        destructive_hint=writes,
        open_world_hint=bool(agents or version.runs_own_code),
    )
    program = types.Tool(
        name=name_of(service),
        description=service.settings.about or shape.about,
        input_schema=takes,
        output_schema=gives,
        annotations=hints,
    )
    late = types.Tool(
        name=GET_RUN,
        description=f"See whether a run of {program.name} still waits for a person, and its result if not.",
        input_schema={"type": "object", "properties": {"run_id": {"type": "string"}}, "required": ["run_id"]},
        annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )
    return [program, late] if agents or version.runs_own_code else [program]


def result_of(outputs: dict[str, Any], **more: Any) -> types.CallToolResult:
    """Many clients show a model only the text, so that says all that it needs in order to go on."""
    parts = [said(outputs), _sources(outputs), _waiting(outputs)]
    parts += [f'To go on, pass conversation="{more["conversation"]}".'] if "conversation" in more else []
    failed = outputs.get("route") == "failed" or outputs.get("reason") == "model_error"
    text = types.TextContent(text="\n\n".join(filter(None, parts)))
    return types.CallToolResult(content=[text], structured_content=outputs | more, is_error=failed)


def _sources(outputs: dict[str, Any]) -> str:
    cited = outputs.get("citations")
    lines = [
        f"- {each.get('title') or each['doc_id']} {each.get('url') or ''}".rstrip() + f' "{each["quote"]}"'
        for each in (cited if isinstance(cited, list) else ())
        if isinstance(each, dict) and {"doc_id", "quote"} <= each.keys()
    ]
    return "\n".join(["Sources:", *lines]) if lines else ""


def _waiting(outputs: dict[str, Any]) -> str:
    if not (waiting := approvals_in(outputs)):
        return ""
    lines = []
    for each in waiting:
        who = "the user" if each.approver == CALLER else f'someone with the role "{each.approver}"'
        command = f"honed {'resolve' if each.state == 'unknown' else 'approve'} {each.id}"
        lines.append(
            f"{each.name} waits for {who}: on the server's page, at /v1/approvals/{each.id}, or with `{command}`."
        )
    later = f'Later, call {GET_RUN} with run_id="{outputs["run_id"]}".'
    return "\n".join([*lines, f"You cannot decide this, and saying yes does nothing. {later}"])
