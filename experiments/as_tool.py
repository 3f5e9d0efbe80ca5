"""A compiled program as a tool of an agent."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

import dspy

from honed.core import settings
from honed.core.errors import InputError
from honed.core.parts import walk
from honed.core.run import Caller, running
from honed.evaluation.records import outputs_of
from honed.experiments.references import load, registered
from honed.experiments.resuming import agent_of
from honed.programs.agent import Agent
from honed.programs.interface import interface
from honed.programs.rag import Rag
from honed.programs.router import Router
from honed.programs.search import Search
from honed.programs.sql import Sql
from honed.programs.tool_call import ToolCall
from honed.signatures.values import Hit
from honed.tools.approvals import transcript_of
from honed.tools.declare import tool
from honed.tools.endings import UNFINISHED, done, failures, last_write
from honed.tools.errors import ToolError, Waiting
from honed.tools.executor import Decision
from honed.tools.nesting import Inner
from honed.tools.policy import Declared
from honed.tools.toolset import Toolset

DEEPEST = 4
_HITS = 5


def as_tool(
    program: str | Path | dspy.Module,
    name: str | None = None,
    description: str | None = None,
    *,
    trust: bool = False,
    **policy: Unpack[Declared],
) -> Toolset:
    """A tool that calls the program as the agent's caller. `search`, `rag`, `router`, `sql` and `tool_call` read."""
    if not isinstance(program, dspy.Module):
        label = parsed[0] if (parsed := registered(str(program), "champion")) else Path(program).name
        program = folder if (folder := settings.located(program)).is_dir() else str(program)
    called = name or re.sub(r"\W+", "_", type(program).__name__ if isinstance(program, dspy.Module) else label).lower()

    def members() -> list[Any]:
        with _deeper(InputError):
            module = program if isinstance(program, dspy.Module) else load(program, trust=trust)
        takes = interface(module)
        kinds = {key: takes.inputs[key] for key in takes.required}

        def call(caller: Caller, **inputs: Any) -> Any:
            with _deeper(ToolError), running(caller=caller):
                return _result(module(**inputs))

        def resume(approval_id: str, decision: Decision) -> dspy.Prediction:
            with _deeper(ToolError):
                return _agent_for(approval_id, module, trust).resume(approval_id, decision)

        parameters = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY) for key in ("caller", *kinds)]
        call.__signature__, call.__annotations__ = inspect.Signature(parameters), kinds  # type: ignore[attr-defined]
        reads = any(kind.forward is type(module).forward for kind in (Search, Rag, Router, Sql, ToolCall))
        about = getattr(getattr(module, "signature", None), "instructions", None) or inspect.getdoc(module) or ""
        declared: Any = {"effect": "read" if reads else "write", "retries": 0, "timeout": 120, **policy}
        marked: Any = tool(name=called, description=description or about.split("\n\n")[0], **declared)(call)
        marked.inner = Inner(resume, _result)
        return [marked]

    return Toolset(called, members)


def _result(prediction: dspy.Prediction) -> Any:
    outputs = outputs_of(prediction)
    if outputs.keys() >= {"status", "run_id"}:
        if outputs["status"] != "done":
            waiting = prediction.get("approvals")
            raise Waiting(waiting[0]) if waiting else ToolError(outputs["answer"])
        # An agent that ends politely has not always done what it was called for.
        if outputs.get("reason") == "asked":
            return UNFINISHED + outputs["answer"]
        steps = prediction.get("steps", [])
        if (last := last_write(steps)) and not last.succeeded:
            raise ToolError("\n".join([*done(steps), *failures(steps)]))
    if outputs.keys() >= {"sql", "rows", "answer"}:
        return outputs["answer"]
    if "hits" in outputs and isinstance(hits := prediction.hits, list) and all(isinstance(hit, Hit) for hit in hits):
        return [{"doc_id": hit.doc_id, "text": hit.text} for hit in hits[:_HITS]]
    return {key: value for key, value in outputs.items() if key not in ("steps", "approvals", "reasoning")}


def _agent_for(approval_id: str, module: dspy.Module, trust: bool) -> Agent:
    """The version that started the run, which the name may no longer lead to."""
    run = transcript_of(approval_id)
    own = (part for _, part in walk(module) if isinstance(part, Agent) and part.origin == run.origin)
    return next(own, None) or agent_of(run, trust=trust)


@contextmanager
def _deeper(refusal: type[Exception]) -> Iterator[None]:
    """Both loading and calling go one level down, and a program that is its own tool would never come back."""
    depth = dspy.settings.get("honed_depth") or 0
    if depth >= DEEPEST:
        raise refusal(f"Programs are each other's tools more than {DEEPEST} deep. Is one of them a tool of itself?")
    with dspy.context(honed_depth=depth + 1):
        yield
