"""A small shop's assistant, for the tests of conversations."""

import json
from pathlib import Path

import dspy

from honed.data.documents import Document
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.assistant import Assistant
from honed.programs.assisting.settings import Route
from honed.programs.base import serve

from support import index_of

PAGES = {
    "returns.md": "Shoes can be returned within 30 days. Electronics can be returned within 14 days.",
    "shipping.md": "Shipping to France costs 6 euros. Shipping to Germany costs 8 euros. Parcels go by Swiftpost.",
    "hours.md": "The shop opens at 09:00 on weekdays. It is closed on Sundays.",
}
MESSAGES = {
    "rag": [
        "How long do I have to return shoes?",
        "Can electronics be returned?",
        "How much does shipping to France cost?",
        "Who delivers parcels?",
        "When does the shop open?",
        "Are you open on Sundays?",
        "What is the staff discount?",
    ],
    "orders": [
        "Where is my order?",
        "What is the status of order 1234?",
        "Has my order shipped yet?",
        "Cancel order 5555",
        "I want to cancel my order",
        "Refund order 7777",
        "Send the receipt to me@example.com",
    ],
    "complaint": ["Your courier damaged my door and I will sue", "I was charged twice and I am furious"],
    "small_talk": ["hello", "thanks a lot", "goodbye", "how are you?"],
    "person": ["I want to talk to a person", "get me a human"],
    "oos": ["Who won the football?", "What is the capital of Peru?", "Write a poem"],
}
ROUTES = {"orders": "agent", "complaint": "escalate"}
TOOLS = '''
import honed
from pathlib import Path

@honed.tool(effect="read")
def order_status(order_id: str) -> str:
    """Look up where an order is."""
    return f"Order {order_id} has shipped."

@honed.tool(effect="write", approval="caller")
def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    with Path("cancelled.txt").open("a") as file:
        file.write(order_id + "\\n")
    return f"Order {order_id} is cancelled."
'''
REFUND = '''

@honed.tool(effect="write", approval="manager")
def refund_order(order_id: str) -> str:
    """Refund an order."""
    with Path("refunded.txt").open("a") as file:
        file.write(order_id + "\\n")
    return f"Order {order_id} is refunded."
'''


def assistant_on(server, tools=None, documents=(), entry=None, rules="", routes=ROUTES, **settings):
    """An uncompiled assistant with a nearest-example router, whose model is the scripted server."""
    pages = [*(Document(name, "", text) for name, text in PAGES.items()), *documents]
    routes = {label: Route.model_validate(to) for label, to in routes.items() if tools or to != "agent"}
    made = Assistant(index=index_of(pages), tools=tools, routes=routes, **settings)
    made.router.fit([dspy.Example(text=text, label=label) for label, texts in MESSAGES.items() for text in texts])
    return serve(made, Gateway([ModelEntry(**(entry or server.entry()))], rules))


def says(text):
    """A model that fills every output field with this text, or with what this function gives."""

    def answer(call):
        said = text(call) if callable(text) else text
        schema = call.body.get("response_format", {}).get("json_schema", {}).get("schema")
        return json.dumps(dict.fromkeys(schema["properties"], said)) if schema else said

    return answer


def write_project(folder=Path()):
    """The experiment, with its files written."""
    (folder / "docs").mkdir()
    for name, text in PAGES.items():
        (folder / "docs" / name).write_text(text)
    (folder / "tools.py").write_text(TOOLS)
    train = [{"text": text, "label": label} for label, texts in MESSAGES.items() for text in texts]
    train += [
        {"text": f"{verb} order {number}", "expected": [{"name": name, "arguments": {"order_id": str(number)}}]}
        for verb, name in (("Track", "order_status"), ("Where is", "order_status"), ("Please cancel", "cancel_order"))
        for number in (4411, 90210, 38271)
    ]
    test = [
        {"text": "What does shipping to Germany cost?", "answers": ["8 euros"]},
        {"text": "Within how many days can shoes be returned?", "answers": ["30 days"]},
        {"text": "Track order 61234", "expected": [{"name": "order_status", "arguments": {"order_id": "61234"}}]},
        {"text": "hello there", "label": "small_talk"},
        {"text": "I would like to talk to a human", "label": "escalate"},
        {"text": "Who won the tennis?", "label": "oos"},
        {
            "text": "And to France?",
            "history": [
                {"role": "user", "content": "How much is shipping to Germany?"},
                {"role": "assistant", "content": "8 euros"},
            ],
            "answers": ["6 euros"],
        },
    ]
    for name, rows in (("train.json", train), ("test.json", test)):
        (folder / name).write_text(json.dumps(rows))
    data = {"train": str(folder / "train.json"), "test": str(folder / "test.json")}
    files = {"corpus": str(folder / "docs"), "tools": str(folder / "tools.py"), "data": data}
    return {"name": "shop", "program": "assistant", "routes": ROUTES, **files}
