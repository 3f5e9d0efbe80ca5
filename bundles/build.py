"""Making an untuned program from its name."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import dspy

from honed.bundles.code import Code, is_own
from honed.bundles.manifest import Acting, Setup
from honed.core.errors import InputError, suggest
from honed.models.embedded.encoders import Encoder
from honed.programs.catalog import PROGRAMS
from honed.retrieval.index import Index
from honed.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from honed.tools.sql.database import Database


def program_class(name: str, code: Code) -> Any:
    if is_own(name):
        found = code.get(name)
        if not callable(found) or isinstance(found, dspy.Module):
            raise InputError(f'"{name}" must be a dspy.Module class, or a function that returns a module.')
        return found
    if name not in PROGRAMS:
        raise InputError(f'There is no program "{name}". {suggest(name, PROGRAMS)} Your own is written module:Class.')
    return PROGRAMS[name].module


def asks_for(maker: Any, argument: str) -> bool:
    """A constructor is given the corpus if it has a parameter `index`, and likewise `encoder`, `tools`, `database`."""
    return argument in _parameters(maker)


def insists_on(maker: Any, argument: str) -> bool:
    return asks_for(maker, argument) and _parameters(maker)[argument].default is inspect.Parameter.empty


def _parameters(maker: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(maker.__init__ if inspect.isclass(maker) else maker).parameters


def construct(
    name: str,
    code: Code,
    index: Index | None,
    encoder: str | None,
    tools: Toolbox | None,
    acting: Acting,
    setup: Setup,
    database: "Database | None" = None,
) -> dspy.Module:
    maker = program_class(name, code)
    given = {
        "index": index,
        "tools": tools,
        "database": database,
        "limits": acting.limits,
        "first_tool": acting.first_tool,
    }
    arguments = {
        key: value for key, value in (given | dict(setup)).items() if value is not None and asks_for(maker, key)
    }
    if setup.programs and asks_for(maker, "programs"):
        inner = setup.model_copy(update={"routes": {}})
        arguments["programs"] = {
            each: construct(each, code, index, encoder, tools, acting, inner, database) for each in setup.programs
        }
    if asks_for(maker, "encoder"):
        arguments["encoder"] = Encoder(encoder)
    with code.blamed(f'"{name}" cannot be created'):
        module = maker(**arguments)
    if not isinstance(module, dspy.Module):
        raise InputError(f'"{name}" must be a dspy.Module, and it is a {type(module).__name__}.')
    return module
