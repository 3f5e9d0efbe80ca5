"""Reading a YAML file of settings, strictly and within limits."""

from pathlib import Path
from typing import Any

import yaml

from honed.core.errors import InputError
from honed.data.text import read_text

MAX_CHARACTERS = 1_000_000
MAX_ALIASES = 20


def read_yaml(path: Path, advice: str) -> Any:
    text = read_text(path).replace("\xa0", " ")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is too long for a file of settings. Is it a data file?")
    try:
        if sum(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, _Loader)) > MAX_ALIASES:
            raise InputError(f"{path} uses more than the limit of {MAX_ALIASES} YAML aliases.")
        settings = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: this is not valid YAML ({error.problem}).") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"{path} is not valid YAML, or is nested too deeply.") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} holds no settings. {advice}")
    return settings


class _Loader(yaml.SafeLoader):
    """PyYAML would let the second of two equal keys win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)
