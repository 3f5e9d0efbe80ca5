"""Screening what tools return, before a model reads it."""

import copy
from collections.abc import Iterable
from typing import Any

from honed.programs.guards.screen import Guards
from honed.tools.calling import as_text
from honed.tools.hooks import after_call
from honed.tools.toolbox import Toolbox


def screened_tools(tools: Toolbox | Iterable[Any], guards: Guards) -> Toolbox:
    """With a last hook, so that results are also screened when a paused run goes on in another process."""

    def screen(result: Any) -> str | None:
        clean = guards.material(text := as_text(result))
        return None if result is None or clean == text else clean

    toolbox = copy.copy(tools) if isinstance(tools, Toolbox) else Toolbox(tools)
    toolbox.hooks = [*toolbox.hooks, after_call(screen)]
    return toolbox
