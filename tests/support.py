"""A scripted model server on loopback, and small projects to compile against it."""

import json
import re
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from typer.testing import CliRunner

from honed.app.cli import app
from honed.core.files import checksums

# Not the installed copy, whose files an editable install links, and a corpus follows no link out of it.
SAMPLE = Path(__file__).resolve().parents[1] / "data" / "samples" / "helpdesk"
READER = "local/google/flan-t5-small"
CHAT = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
HONED = str(Path(sys.executable).with_name("honed"))


@dataclass
class Fault:
    status: int
    body: dict
    headers: dict = field(default_factory=dict)


@dataclass
class Acts:
    """A reply that calls tools, each given as a name and its arguments."""

    calls: list
    thought: str = ""


@dataclass
class Call:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def offered(self):
        return [each.get("function", each)["name"] for each in self.body.get("tools", ())]

    @property
    def last(self):
        content = (self.body.get("messages") or self.body["input"])[-1]["content"]
        return content if isinstance(content, str) else content[0]["text"]


class Server:
    """Speaks the OpenAI, Anthropic and Ollama formats. `answer` maps a call to a text, `Acts` or a `Fault`.

    A text is streamed when that is asked for, as `pieces` splits it. If `pieces` raises, the connection is dropped.
    """

    def __init__(self):
        self.calls, self.answer, self.cut_off, self.input_tokens = [], lambda call: "OK", False, 20
        self.capabilities, self.logprob = [], lambda call: 0.0
        self.streams, self.pieces = True, lambda text: (text[at : at + 3] for at in range(0, len(text), 3))
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                call = Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
                reply = outer._reply(call)
                if reply.status == 200 and body.get("stream") and outer.streams:
                    self.stream(call, reply.body)
                    return
                data = json.dumps(reply.body).encode()
                self.send_response(reply.status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(data),
                    **reply.headers,
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def stream(self, call, whole):
                ollama = call.path == "/api/chat"
                self.send_response(200)
                self.send_header("Content-Type", "application/x-ndjson" if ollama else "text/event-stream")
                self.end_headers()
                for frame in _frames(call, whole, outer.pieces):
                    data = frame if isinstance(frame, str) else json.dumps(frame, ensure_ascii=False)
                    self.wfile.write((f"{data}\n" if ollama else f"data: {data}\n\n").encode())

            def log_message(self, *args):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *args: None
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()

    def entry(self, name="server/scripted", **settings):
        return {"name": name, "url": self.url, **settings}

    def _reply(self, call):
        if call.path == "/api/show":
            return Fault(200, {"modelfile": "FROM sha256-0", "capabilities": self.capabilities})
        self.calls.append(call)
        text, model, read = self.answer(call), call.body["model"], self.input_tokens
        if isinstance(text, Fault):
            return text
        text, calls = (text.thought, list(enumerate(text.calls))) if isinstance(text, Acts) else (text, [])
        message, reason = {"role": "assistant", "content": text}, "length" if self.cut_off else "stop"
        if call.path == "/api/chat":
            message["tool_calls"] = [{"function": {"name": name, "arguments": given}} for _, (name, given) in calls]
            body = {"message": message, "done": True, "done_reason": reason, "prompt_eval_count": read, "eval_count": 5}
        elif call.path.endswith("/messages"):
            uses = [{"type": "tool_use", "id": f"id{at}", "name": name, "input": given} for at, (name, given) in calls]
            body = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}, *uses]}
            body["stop_reason"] = "max_tokens" if self.cut_off else "end_turn"
            caching = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
            body["usage"] = {"input_tokens": read, "output_tokens": 5, **caching}
        elif call.path.endswith("/responses"):
            output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
            for at, (name, given) in calls:
                output.append(
                    {"type": "function_call", "call_id": f"id{at}", "name": name, "arguments": json.dumps(given)}
                )
            body = {"status": "completed", "output": output, "usage": {"input_tokens": read, "output_tokens": 5}}
        else:
            for at, (name, given) in calls:
                function = {"name": name, "arguments": json.dumps(given)}
                message.setdefault("tool_calls", []).append({"id": f"id{at}", "type": "function", "function": function})
            body = {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}
            if call.body.get("logprobs"):
                token = {"token": text, "logprob": self.logprob(call), "bytes": None, "top_logprobs": []}
                body["choices"][0]["logprobs"] = {"content": [token]}
            body["usage"] = {"prompt_tokens": read, "completion_tokens": 5, "total_tokens": read + 5}
        return Fault(200, {"id": "1", "model": model, **body})


def _frames(call, whole, pieces):
    """A whole reply as the stream that its format would have."""
    if call.path == "/api/chat":
        for piece in pieces(whole["message"]["content"]):
            yield {"message": {"role": "assistant", "content": piece}, "done": False}
        yield {**whole, "message": {"role": "assistant", "content": ""}}
    elif call.path.endswith("/messages"):
        yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}
        yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
        for piece in pieces(whole["content"][0]["text"]):
            yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
        yield {"type": "message_stop"}
    elif call.path.endswith("/responses"):
        yield {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}
        for piece in pieces(whole["output"][0]["content"][0]["text"]):
            yield {"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": piece}
        yield {"type": "response.completed", "response": whole}
    else:
        [choice] = whole["choices"]
        for piece in pieces(choice["message"]["content"]):
            yield {"choices": [{"index": 0, "delta": {"content": piece}, "logprobs": choice.get("logprobs")}]}
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if call.body.get("stream_options", {}).get("include_usage"):
            yield {"choices": [], "usage": whole["usage"]}
        yield "[DONE]"


DOUBLER = """
import dspy, honed

class Doubler(dspy.Module):
    def __init__(self):
        self.style = honed.Knob("plain", choices=("careful", "loud"))
        self.solve = dspy.Predict("question -> answer")

    def forward(self, question):
        return self.solve(question=f"{question} ({self.style.value})")
"""


def doubling(skill):
    """A scripted model that doubles a number, and gets it right when `skill(call, number, style)` says so."""

    def answer(call):
        asked = re.search(r"double (\d+) \((\w+)\)", call.last)
        number = int(asked[1]) if asked else 0
        text = str(2 * number) if asked and skill(call, number, asked[2]) else "no idea"
        return json.dumps({"answer": text}) if "response_format" in call.body else text

    return answer


ADVICE = "Multiply by two."


def helped(call):
    """A model that doubles only odd numbers unless it has demos or the advice, and gives that advice when asked."""
    asked = re.search(r"^(?:Question: |\[\[ ## question ## \]\]\n)double (\d+)", call.last)
    schema = call.body.get("response_format", {}).get("json_schema", {}).get("schema", {})
    if asked:
        assisted = len(call.body["messages"]) > 2 or ADVICE in call.text
        text = str(2 * int(asked[1])) if int(asked[1]) % 2 or assisted else "no idea"
        return json.dumps(dict.fromkeys(schema["properties"], text)) if schema else text
    if "module_advice" in call.text:
        return json.dumps({"discussion": "-", "module_advice": {"solve": ADVICE}})
    return json.dumps(dict.fromkeys(schema["properties"], ADVICE)) if schema else f"```\n{ADVICE}\n```"


def on_test(call):
    return bool(re.search(r"double 1\d\d ", call.last))


def write_numbers(path, numbers):
    Path(path).write_text("question,answer\n" + "".join(f"double {n},{2 * n}\n" for n in numbers))
    return str(path)


def doubler(server, **changes):
    """An experiment for a user's own module, with its files written to the working folder."""
    if not Path("doubler.py").exists():
        Path("doubler.py").write_text(DOUBLER)
    data = {"train": write_numbers("train.csv", range(1, 37)), "test": write_numbers("test.csv", range(101, 141))}
    return {"name": "doubler", "program": "doubler:Doubler", "data": data, "models": [server.entry()], **changes}


def call(name, thought="", **arguments):
    return Acts([(name, arguments)], thought)


def script(*replies):
    """A model that gives these replies in turn, and then the last again. It finds every answer that it checks true."""
    waiting = list(replies)

    def answer(asked):
        if "is_true" in asked.text:
            return json.dumps({"problem": "", "is_true": True})
        return waiting.pop(0) if len(waiting) > 1 else waiting[0]

    return answer


def agent_on(server, tools, *replies, entry=None, **settings):
    """An uncompiled agent whose model is the scripted server."""
    from honed.models.entry import ModelEntry
    from honed.models.gateway import Gateway
    from honed.programs.agent import Agent
    from honed.programs.base import serve

    if replies:
        server.answer = script(*replies)
    return serve(Agent(tools, **settings), Gateway([ModelEntry(**(entry or server.entry()))]))


def statuses(result):
    return [step.observation and step.observation.status for step in result.steps]


def cli(*arguments):
    """Run a command in this process. An exception that would reach the user as a traceback fails the test."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def python(script, *arguments, cwd=None):
    """Run a script in a new process, and parse the JSON that it prints."""
    done = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def mlflow_model(ref):
    """A version as MLflow loads it, once it has been pointed at the store."""
    import mlflow
    import pytest

    from honed.experiments import tracking

    tracking.connect()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", tracking.uri())
        return mlflow.pyfunc.load_model(f"models:/{ref}")


def stored():
    """Every file in the project's state, with its checksum."""
    return {name: value for name, value in checksums(Path(".honed")).items() if not name.endswith(".lock")}


def index_of(documents, **settings):
    """An index over these documents, as a compile gives one to a program."""
    from honed.data.corpus import Corpus
    from honed.retrieval.index import Index
    from honed.retrieval.library import Library
    from honed.retrieval.recipe import IndexSettings

    return Index(Library("test", Corpus(list(documents)), given=IndexSettings(**settings)))
