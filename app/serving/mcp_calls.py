"""Calls of the MCP tools. A model makes them, so only the client's own dialog with its user confirms a write."""

import secrets
from collections.abc import Callable
from contextlib import aclosing
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from honed.app.serving import deciding
from honed.app.serving.mcp_tools import GET_RUN, listed, name_of, result_of
from honed.app.serving.refusals import Refusal
from honed.app.serving.service import Service
from honed.app.serving.turning import Answer
from honed.app.serving.waiting import approvals_in
from honed.core.run import Caller
from honed.programs.assisting.confirming import confirming
from honed.signatures.actions import Approval, Call

Context = ServerRequestContext[Any, Any]
Result = types.CallToolResult | types.InputRequiredResult

CONFIRM = "confirm"
_FORM = {"type": "object", "properties": {CONFIRM: {"type": "boolean", "title": "Go ahead"}}, "required": [CONFIRM]}


def server_for(service: Service, caller_of: Callable[[Any], Caller]) -> Server[Any]:
    """`caller_of` is given each call's HTTP request, if there is one."""

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed(service))

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Result:
        if params.name not in (name_of(service), GET_RUN):
            raise MCPError(types.INVALID_PARAMS, f'There is no such tool. The program is "{name_of(service)}".')
        try:
            return await _Calling(service, caller_of(context.request), context).result(params)
        except Refusal as refusal:
            return types.CallToolResult(
                content=[types.TextContent(text=refusal.body()["error"]["message"])], is_error=True
            )

    return Server(service.name, version=version("honed"), on_list_tools=list_tools, on_call_tool=call_tool)


class _Calling:
    def __init__(self, service: Service, caller: Caller, context: Context) -> None:
        self._service, self._caller, self._context = service, caller, context
        self._conversation: str | None = None

    async def result(self, params: types.CallToolRequestParams) -> Result:
        arguments = params.arguments or {}
        if params.name == GET_RUN:
            if not isinstance(run_id := arguments.get("run_id"), str):
                raise Refusal(422, "bad_input", "Give the run_id of an earlier result.")
            return result_of(await deciding.outputs_of_run(self._service, self._caller, run_id))
        if params.request_state:
            # The client repeats the call with its user's reply. The state grants nothing, so it needs no seal.
            approval_id, _, conversation = params.request_state.partition(" ")
            self._conversation = conversation or None
            if not (answer := await self._decided(approval_id, (params.input_responses or {}).get(CONFIRM))):
                return self._told(await deciding.outputs_of_run(self._service, self._caller, approval_id))
        else:
            answer = await self._turn(arguments)
        while (
            self._can_ask()
            and not answer.outputs.get("withheld")
            and (asks := confirming(approvals_in(answer.outputs)))
        ):
            if self._context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                request = types.ElicitRequest(params=self._question(asks[0]))
                state = f"{asks[0].id} {self._conversation or ''}"
                return types.InputRequiredResult(input_requests={CONFIRM: request}, request_state=state)
            if not (after := await self._decided(asks[0].id, await self._asked(asks[0]))):
                break
            answer = after
        return self._told(answer.outputs, honed=answer.about)

    async def _turn(self, inputs: dict[str, Any]) -> Answer:
        if self._service.shape.keeps_conversations:
            inputs = inputs | {"conversation": (given := inputs.get("conversation") or secrets.token_hex(8))}
            self._conversation = given if isinstance(given, str) else None
        done, report = 0, self._context.session.report_progress
        await report(done, message="Working")
        async with aclosing(self._service.stream(self._caller, inputs, "mcp")) as events:
            async for event in events:
                if isinstance(event, Answer):
                    answer = event
                elif event.kind != "guard":
                    await report(
                        done := done + 1, message=f"Used {event.name}" if event.kind == "tool" else "Answering"
                    )
        return answer

    def _can_ask(self) -> bool:
        session = self._context.session
        able = session.client_capabilities and session.client_capabilities.elicitation
        reachable = self._context.protocol_version in MODERN_PROTOCOL_VERSIONS or session.can_send_request
        # One that names no mode has forms.
        return bool(able and reachable and (able.form is not None or able.url is None))

    def _question(self, approval: Approval) -> types.ElicitRequestFormParams:
        call = Call(name=approval.name, arguments=approval.arguments)
        return types.ElicitRequestFormParams(
            message=f"{self._service.name} asks you to confirm: {call}", requested_schema=_FORM
        )

    async def _asked(self, approval: Approval) -> types.ElicitResult | None:
        try:
            return await self._context.session.elicit_form(
                self._question(approval).message, _FORM, self._context.request_id
            )
        except MCPError:
            return None

    async def _decided(self, approval_id: str, reply: object) -> Answer | None:
        """None if nothing was decided. A write that needs a role is never decided here, whatever roles the key has."""
        if not isinstance(reply, types.ElicitResult):
            return None
        agreed = {"accept": (reply.content or {}).get(CONFIRM), "decline": False}.get(reply.action)
        run = await deciding.outputs_of_run(self._service, self._caller, approval_id)
        if not isinstance(agreed, bool) or all(each.id != approval_id for each in confirming(approvals_in(run))):
            return None
        decision = deciding.Decision(action="approve" if agreed else "reject", conversation=self._conversation)
        return await deciding.decide(self._service, self._caller, approval_id, decision, "mcp")

    def _told(self, outputs: dict[str, Any], **more: Any) -> types.CallToolResult:
        return result_of(outputs, **more, **({"conversation": self._conversation} if self._conversation else {}))
