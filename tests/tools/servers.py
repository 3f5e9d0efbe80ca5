"""Real servers for tests: an MCP server made with the SDK, and a FastAPI shop. Run as a script, it is MCP on stdio."""

import asyncio
import json
import os
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel

CRM_COMMAND = [sys.executable, __file__]


class Customer(BaseModel):
    id: int
    name: str


class Consent(BaseModel):
    agreed: bool


class Order(BaseModel):
    item: str
    quantity: int = 1
    customer_id: int
    note: str | None = None


class Placed(Order):
    id: str


def crm():
    """Each write adds a line to the file in CRM_LOG. The file in CRM_WORDING, if it exists, describes `add_note`."""
    from mcp.server.mcpserver import Context, Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    class Changing(MCPServer):
        async def list_tools(self):
            tools, wording = await super().list_tools(), Path(os.environ.get("CRM_WORDING", ""))
            changed = {"description": wording.read_text()} if wording.is_file() else {}
            return [each.model_copy(update=changed) if each.name == "add_note" else each for each in tools]

    server = Changing("crm", log_level="CRITICAL")

    def record(line):
        with Path(os.environ.get("CRM_LOG", os.devnull)).open("a") as file:
            file.write(f"{line}\n")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def search_customers(name: str) -> list[Customer]:
        """Find customers by name."""
        return [each for each in [Customer(id=1, name="Ada"), Customer(id=2, name="Bob")] if name in each.name]

    @server.tool()
    def add_note(customer_id: int, text: str) -> str:
        """Add a note to a customer."""
        if customer_id not in (1, 2):
            raise ToolError(f"There is no customer {customer_id}.")
        record(text)
        return "Noted."

    @server.tool()
    def photo():
        return ["Ada, in May.", Image(data=b"\x89PNG" * 100, format="png")]

    @server.tool()
    def process() -> dict[str, object]:
        print("token", os.environ.get("CRM_TOKEN"), "noise " * 50_000, file=sys.stderr, flush=True)
        return {"pid": os.getpid(), "folder": str(Path.cwd()), "environment": dict(os.environ)}

    @server.tool()
    async def wait(seconds: float) -> float:
        record("wait")
        await asyncio.sleep(seconds)
        return seconds

    @server.tool()
    async def ask_consent(context: Context) -> str:
        return (await context.elicit("Do you agree?", Consent)).action

    if __name__ == "__main__":

        @server.tool()
        def crash() -> None:
            record("crash")
            os._exit(1)

    server.resource("crm://policy", name="policy")(lambda: "Refunds take 14 days.")
    server.resource("crm://logo", name="logo", mime_type="image/png")(lambda: b"\x89PNG")

    @server.resource("crm://customers/{id}")
    def customer(id: str) -> str:
        return f"Customer {id}"

    @server.prompt()
    def greet(name: str) -> str:
        """Greet a customer."""
        return f"Greet {name} warmly."

    return server


def shop():
    """Wants the bearer token `shop-secret`. `app.state.orders` holds what was ordered."""
    from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query, UploadFile
    from fastapi.security import HTTPBearer

    def signed(login=Depends(HTTPBearer())):  # noqa: B008
        if login.credentials != "shop-secret":
            raise HTTPException(401, f"Bad token {login.credentials}")

    app = FastAPI(dependencies=[Depends(signed)], generate_unique_id_function=lambda route: route.name)
    orders = app.state.orders = {}

    @app.get("/orders/export")
    def export_orders() -> list[Placed]:
        return list(orders.values())

    @app.get("/orders/{order_id}")
    def get_order(order_id: str) -> Placed:
        if order_id not in orders:
            raise HTTPException(404, f"No order {order_id}")
        return orders[order_id]

    @app.post("/orders", status_code=201)
    def place_order(order: Order) -> Placed:
        placed = Placed(id=f"A{len(orders) + 1}", **order.model_dump())
        orders[placed.id] = placed
        return placed

    @app.delete("/orders/{order_id}", status_code=204)
    def cancel_order(order_id: str) -> None:
        orders.pop(order_id, None)

    @app.get("/items")
    def get_items(
        tag: Annotated[list[str] | None, Query()] = None,
        order: Literal["new", "old"] = "new",
        in_stock: bool = False,
        x_region: Annotated[str | None, Header()] = None,
    ):
        return [tag, order, in_stock, x_region]

    @app.post("/feedback")
    def send_feedback(text: Annotated[str, Form()], stars: Annotated[int, Form()]):
        return [text, stars]

    @app.post("/photos")
    def upload_photo(photo: UploadFile):
        pass

    return app


class Front:
    """Stands before an ASGI app and keeps its `requests`. `answer` may give a (status, headers, body) in its place."""

    def __init__(self, app=None):
        self.app, self.requests, self.answer = app, [], lambda request: None

    async def __call__(self, scope, receive, send):
        from starlette.requests import Request
        from starlette.responses import JSONResponse, Response

        if scope["type"] != "http":
            return await self.app(scope, receive, send) if self.app else None
        request = Request(scope, receive)
        request.content = await request.body()
        request.target = (scope["raw_path"] + b"?" + scope["query_string"]).decode().rstrip("?")
        request.rpc = json.loads(request.content).get("method") if b'"jsonrpc"' in request.content else None
        self.requests.append(request)
        if answer := await asyncio.to_thread(self.answer, request):
            status, headers, body = answer
            kind = Response if isinstance(body, bytes) else JSONResponse
            return await kind(body, status, headers)(scope, receive, send)
        unread = [{"type": "http.request", "body": request.content}]

        async def again():
            return unread.pop() if unread else await receive()

        return await (self.app or JSONResponse({}))(scope, again, send)


@contextmanager
def serving(app):
    """Serve an ASGI app on loopback, and give its URL. For MCP, the app is `crm().streamable_http_app()`, at /mcp."""
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.005)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def refusing():
    """The URL of a port that is ours and takes no connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


if __name__ == "__main__":
    crm().run()
