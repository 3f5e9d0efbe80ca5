"""A compiled program as a tool of an agent."""

import inspect
import re
from pathlib import Path
from typing import Any, Unpack

import dspy

from honed.core import settings
from honed.core.run import Caller, running
from honed.evaluation.records import outputs_of
from honed.experiments.references import load, registered
from honed.programs.interface import interface
from honed.programs.rag import Rag
from honed.programs.router import Router
from honed.programs.search import Search
from honed.programs.tool_call import ToolCall
from honed.tools.declare import tool
from honed.tools.errors import ToolError
from honed.tools.policy import Declared
from honed.tools.toolset import Toolset

_HITS = 5


def as_tool(
    program: str | Path | dspy.Module,
    name: str | None = None,
    description: str | None = None,
    *,
    trust: bool = False,
    **policy: Unpack[Declared],
) -> Toolset:
    """A tool that calls the program as the agent's caller. `search`, `rag`, `router` and `tool_call` are reads."""
    if not isinstance(program, dspy.Module):
        label = parsed[0] if (parsed := registered(str(program), "champion")) else Path(program).name
        program = folder if (folder := settings.located(program)).is_dir() else str(program)
    called = name or re.sub(r"\W+", "_", type(program).__name__ if isinstance(program, dspy.Module) else label).lower()

    def members() -> list[Any]:
        module = program if isinstance(program, dspy.Module) else load(program, trust=trust)
        takes = interface(module)
        kinds = {key: kind for key, kind in takes.inputs.items() if key not in takes.optional}

        def call(caller: Caller, **inputs: Any) -> Any:
            with running(caller=caller):
                outputs = outputs_of(module(**inputs))
            if outputs.keys() >= {"status", "run_id"} and outputs["status"] != "done":
                raise ToolError(outputs["answer"])
            if "hits" in outputs:
                return [{key: hit[key] for key in ("doc_id", "text")} for hit in outputs["hits"][:_HITS]]
            return {key: value for key, value in outputs.items() if key not in ("steps", "approvals", "reasoning")}

        parameters = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY) for key in ("caller", *kinds)]
        call.__signature__, call.__annotations__ = inspect.Signature(parameters), kinds  # type: ignore[attr-defined]
        reads = any(kind.forward is type(module).forward for kind in (Search, Rag, Router, ToolCall))
        about = getattr(getattr(module, "signature", None), "instructions", None) or inspect.getdoc(module) or ""
        declared: Any = {"effect": "read" if reads else "write", "retries": 0, "timeout": 120, **policy}
        return [tool(name=called, description=description or about.split("\n\n")[0], **declared)(call)]

    return Toolset(called, members)
