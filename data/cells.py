"""Cells that hold more than a text: lists of objects, a conversation, and who is asking."""

import ast
import json
import re
from typing import Any

import pydantic

from honed.core.files import jsonable
from honed.core.validation import explain, type_adapter
from honed.data.details import is_about_people
from honed.data.rows import as_text, texts_in
from honed.data.tables import TOO_DEEP, Columns, Line, is_too_deep
from honed.data.text import CURLY_QUOTES
from honed.signatures.actions import Turn

FAILED = frozenset(("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"))


def refuse_failed_formulas(line: Line, columns: Columns) -> None:
    """A lookup that found nothing leaves `#N/A`, and Excel makes `#NAME?` of a text that starts with a dash."""
    if line.path and not line.in_json:
        for column in (*columns.required, *columns.optional):
            if isinstance(value := line.values.get(column), str) and value in FAILED:
                raise line.error(f'"{column}" is the spreadsheet error {value}. Mend it, or use JSONL if it is meant.')


def caller_in(line: Line) -> dict[str, Any]:
    roles = [role for each in texts_in(line, "roles") for role in re.split(r"\s*[][,;|\n]\s*", each) if role]
    user, tenant = (as_text(line.values.get(column)) for column in ("user", "tenant"))
    return {name: value for name, value in {"user": user, "roles": roles, "tenant": tenant}.items() if value}


def facts_in(line: Line) -> dict[str, list[str]]:
    """A list, or one fact on each line of a cell."""
    lines = (each for cell in texts_in(line, "key_facts") for each in cell.splitlines())
    facts = [fact for each in lines if (fact := re.sub(r"^\s*(?:[-*•]|\d\d?[.)])(?:\s+|$)", "", each).strip())]
    return {"key_facts": facts} if facts else {}


def people_in(line: Line) -> dict[str, Any] | None:
    """The cells under headings such as `customer` and `email`."""
    return {name: value for name, value in line.values.items() if value and is_about_people(name)} or None


def history_in(line: Line) -> dict[str, Any]:
    history = typed_list(line, "history", Turn)
    return {"history": history} if history else {}


def typed_list(line: Line, column: str, kind: Any) -> list[dict[str, Any]]:
    try:
        return jsonable(type_adapter(list[kind]).validate_python(cell(line, column) or []))
    except pydantic.ValidationError as error:
        raise line.error(f'"{column}": {explain(error)}') from None


def cell(line: Line, column: str) -> Any:
    value = line.values.get(column)
    return parsed(line, column, as_text(value) if isinstance(value, str | float) else value)


def parsed(line: Line, column: str, value: Any) -> Any:
    """The value, or what it spells: a spreadsheet holds a list as JSON, and pandas writes it as Python."""
    if not isinstance(value, str) or not value.startswith(("[", "{")):
        return value
    try:
        found = json.loads(value)
    except (ValueError, RecursionError) as error:
        problem = getattr(error, "msg", f"it is {TOO_DEEP}")
        try:
            found = jsonable(ast.literal_eval(value))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if re.search(rf"[\[{{,:]\s*[{CURLY_QUOTES}]", value):
                problem = "it has curly quotes; use straight ones"
            raise line.error(f'"{column}" is not valid JSON ({problem}).') from None
    if is_too_deep(found):
        raise line.error(f'"{column}" is {TOO_DEEP}.')
    return found
