"""A2A's methods, behind the SDK's JSON-RPC dispatcher.

The SDK's own handler keeps each waiting task alive in the process that began it, and these wait in the journal.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from a2a.utils import task as paging
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from starlette.requests import Request
from starlette.responses import Response

from honed.app.serving.a2a_store import Store
from honed.app.serving.a2a_tasks import Held, Update
from honed.app.serving.a2a_work import Work
from honed.app.serving.deciding import carried_through
from honed.app.serving.door import client_of
from honed.app.serving.refusals import Refusal
from honed.app.serving.service import Service
from honed.core.run import Caller

_NO_PUSH = "Nothing is sent to an address that a client names. Get the task again, or use the server's webhook."

# Otherwise each malformed request shows in the terminal with a traceback.
logging.getLogger("a2a").addHandler(logging.NullHandler())


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["request"] = request
        return context


class Methods(RequestHandler):
    def __init__(self, service: Service) -> None:
        self._store = Store(service)
        self._work = Work(service, self._store)
        self._dispatcher = JsonRpcDispatcher(self, _Contexts(), enable_v0_3_compat=True)

    async def respond(self, request: Request) -> Response:
        response = await self._dispatcher.handle_requests(request)
        return busy.response() if (busy := request.scope.get("honed.busy")) else response

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        held = await self._received(params, context)
        if not params.configuration.return_immediately:
            with _calling(context) as caller:
                held = await self._work.ended(caller, held)
        return paging.apply_history_length(held.copy(), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[types.Task | Update]:
        held = await self._received(params, context)
        async with aclosing(self._followed(held, context)) as events:
            async for event in events:
                yield (
                    paging.apply_history_length(event, params.configuration) if isinstance(event, types.Task) else event
                )

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[types.Task | Update]:
        with _calling(context) as caller:
            held = await self._store.get(caller, params.id)
        if not held.open:
            raise errors.UnsupportedOperationError("The task has ended. Get it instead.")
        async with aclosing(self._followed(held, context)) as events:
            async for event in events:
                yield event

    @validate_request_params
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        paging.validate_history_length(params)
        with _calling(context) as caller:
            held = await self._store.get(caller, params.id)
        return paging.apply_history_length(held.copy(), params)

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with _calling(context) as caller:
            return (await self._work.cancel(caller, params.id)).copy()

    @validate_request_params
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        paging.validate_history_length(params)
        paging.validate_page_size(size := params.page_size or DEFAULT_LIST_TASKS_PAGE_SIZE)
        if not (after := paging.decode_list_tasks_cursor(params.page_token)) and params.page_token:
            raise errors.InvalidParamsError("The pageToken is not one that this server gave.")
        with _calling(context) as caller:
            tasks = [each.task for each in await self._store.all_of(caller) if _is_wanted(each.task, params)]
        tasks.sort(key=lambda each: _cursor(each).sort_key(), reverse=True)
        rest = [each for each in tasks if not after or _cursor(each).sort_key() < after.sort_key()]
        return types.ListTasksResponse(
            tasks=[paging.apply_history_length(each, params) for each in rest[:size]],
            next_page_token=paging.encode_list_tasks_cursor(_cursor(rest[size - 1])) if rest[size:] else "",
            page_size=size,
            total_size=len(tasks),
        )

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("There is only the public card.")

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError(_NO_PUSH)

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def _followed(self, held: Held, context: ServerCallContext) -> AsyncGenerator[types.Task | Update]:
        elsewhere = held.elsewhere
        async with aclosing(held.updates()) as events:
            async for event in events:
                yield event
        if elsewhere:
            with _calling(context) as caller:
                held = await self._work.ended(caller, held)
            for event in held.as_updates():
                yield event

    async def _received(self, params: types.SendMessageRequest, context: ServerCallContext) -> Held:
        paging.validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            await self._no_push(params, context)
        if params.message.role != types.Role.ROLE_USER:
            raise errors.InvalidParamsError("A client's message has the user's role.")
        with _calling(context) as caller:
            # Cut off half way, it could leave the task claimed, with nobody at work on it.
            held = await carried_through(self._work.receive(caller, params.message))
        stays = not params.configuration.return_immediately
        if stays and (work := held.work) and not held.deciding and (request := asyncio.current_task()):
            # A request that ends first has lost its client. Its stream may be closed only by the garbage collector.
            request.add_done_callback(lambda _: work.cancel())
        return held


@contextmanager
def _calling(context: ServerCallContext) -> Iterator[Caller]:
    request: Request = context.state["request"]
    try:
        yield client_of(request).caller
    except Refusal as refusal:
        if refusal.status == 429:
            # JSON-RPC has no word for it, and a load balancer reads only the status.
            request.scope["honed.busy"] = refusal
        kind = errors.InvalidParamsError if refusal.status < 429 else errors.InternalError
        raise kind(refusal.body()["error"]["message"]) from None


def _is_wanted(task: types.Task, params: types.ListTasksRequest) -> bool:
    recent = task.status.timestamp.ToNanoseconds() >= params.status_timestamp_after.ToNanoseconds()
    return recent and params.context_id in ("", task.context_id) and params.status in (0, task.status.state)


def _cursor(task: types.Task) -> paging.ListTasksCursor:
    return paging.ListTasksCursor(task.status.timestamp.ToNanoseconds(), task.id)
