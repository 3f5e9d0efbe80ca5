"""Reading a YAML file of settings."""

from pathlib import Path
from typing import Any

from honed.core.errors import InputError
from honed.data.text import read_text
from honed.data.yaml_text import yaml_in


def read_yaml(path: Path, advice: str) -> Any:
    text = read_text(path)
    try:
        settings = yaml_in(text, typed=True)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} holds no settings. {advice}")
    return settings
