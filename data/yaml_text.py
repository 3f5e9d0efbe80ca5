"""YAML as people type it: read within limits, and refused where YAML would not take it as it was meant."""

import re
from typing import Any, ClassVar

import yaml

from honed.core.errors import InputError
from honed.data.text import CURLY_QUOTES

MAX_CHARACTERS = 1_000_000
MAX_ALIASES = 20
MAX_DEPTH = 50

_TAG = "tag:yaml.org,2002:"
# PyYAML's own would also read 010 as 8, 1:30 as 90, and a date as something other than text.
_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"[tT]rue|TRUE|[fF]alse|FALSE|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|(0|[1-9][0-9_]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
_SLIPS = {
    rf"[{CURLY_QUOTES}].*": "curly quotes are read as part of the value. Use straight ones",
    r"[–—•]\s.*": 'an item of a list starts with a plain "-"',
    r"[1-9]\d{0,2}\.000": "the point in this number may mark thousands or decimals. Write it without",
}
_TAGGED = re.compile(r" #\w")
_MENDS = {
    r"'\\t'": "it has a tab. Use spaces",
    r"found character that": "it has a tab, or a value starts with a sign. Use spaces, or put the value in quotes",
    r"'`'": "it has a backtick. Delete any fence of ```, or put the value in quotes",
    r"escape": 'a backslash in double quotes is an escape. Write a path with "/", or in single quotes',
    r"mapping values are not": 'check the indentation, and put quotes around a value that has ": " in it',
    r"could not find expected ':'": "the key above needs a colon, and a space after it",
    r"alphabetic or numeric|undefined alias": 'put quotes around what starts with "*" or "&"',
    r"another document": 'delete the "---"',
}


def yaml_in(text: str, *, typed: bool = False, careful: bool = True) -> Any:
    """Keys are text, and so are values unless `typed`. `careful` refuses slips that YAML would accept.

    The error's message goes on from "FILE, ".
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"line 1: this is longer than the limit of {MAX_CHARACTERS:,} characters. Is it a data file?")
    try:
        # Text copied from a web page has no-break spaces, which YAML would read as part of a key.
        return (_Typed if typed else _Loader)(text.replace("\xa0", " "), careful).get_single_data()
    except yaml.MarkedYAMLError as error:
        raise InputError(invalid(error)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"line {line}: this is not valid YAML (it has a control character).") from None
    except (ValueError, LookupError, AttributeError):
        raise InputError("line 1: this is not valid YAML (a value is too long, or does not fit its !!tag).") from None


def invalid(error: yaml.MarkedYAMLError) -> str:
    """The line and what is wrong there, in plainer words than PyYAML's."""
    problem = next((mend for sign, mend in _MENDS.items() if re.search(sign, error.problem or "")), error.problem)
    return f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: this is not valid YAML ({problem})."


class _Loader(yaml.SafeLoader):
    """With no types: every value is text, whatever its tag."""

    yaml_implicit_resolvers: dict[Any, Any] = {}
    yaml_constructors: ClassVar[dict[Any, Any]] = {}

    def __init__(self, text: str, careful: bool) -> None:
        super().__init__(text)
        self._text, self._careful, self._aliases, self._depth = text, careful, 0, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        self._aliases += isinstance(event, yaml.AliasEvent)
        self._depth += 1
        if problem := self._problem(event):
            raise InputError(f"line {event.start_mark.line + 1}: {problem}.")
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def _problem(self, event: Any) -> str | None:
        if self._aliases > MAX_ALIASES:
            return f"this is past the limit of {MAX_ALIASES} YAML aliases"
        if self._depth > MAX_DEPTH:
            return f"this is nested deeper than the limit of {MAX_DEPTH} levels"
        if not self._careful or not isinstance(event, yaml.ScalarEvent) or event.style:
            return None
        if " " in event.value and event.end_mark and _TAGGED.match(self._text, event.end_mark.index):
            return '"#" starts a comment, which would cut this text short. Put the text in quotes, or a space after "#"'
        return next((slip for sign, slip in _SLIPS.items() if re.fullmatch(sign, event.value, re.DOTALL)), None)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would let the second of two equal keys win in silence, and read the label `no` as false."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
            seen.add(key.value)
            key.tag = key.tag if key.tag == f"{_TAG}merge" else f"{_TAG}str"
        return node


class _Typed(_Loader):
    yaml_constructors = yaml.SafeLoader.yaml_constructors


for _name, _pattern in _TYPES.items():
    _Typed.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)
