"""From an `encoder:` setting to an encoder, embedded or hosted."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from honed.core.errors import InputError
from honed.core.validation import explain
from honed.models.embedded.encoders import Encoder
from honed.models.entry import ModelEntry

_PROVIDERS = ("local/", "openai/", "ollama/", "server/")


def encoder_entry(given: str | Mapping[str, Any] | ModelEntry | None, folder: Path) -> ModelEntry:
    """A name that starts with no known provider is a hub id, or a folder as seen from `folder`."""
    if isinstance(given, ModelEntry):
        given = given.model_dump(exclude_unset=True)
    given = Encoder.default if given is None else given
    keys: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"name": given}
    if isinstance(name := keys.get("name"), str) and not name.startswith(_PROVIDERS):
        keys["name"] = f"local/{name}"
    if isinstance(price := keys.get("price"), Mapping):
        keys["price"] = {"output": 0, **price}
    try:
        entry = ModelEntry.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"encoder: {explain(error)}") from None
    if not entry.model.strip():
        raise InputError(f"encoder: Name a model, such as {Encoder.default} or ollama/nomic-embed-text.")
    if entry.embedded and (entry.url or entry.key_env):
        raise InputError(f"encoder: {name} would run in this process. Name one on a server server/{entry.model}.")
    return entry.found_from(folder)


def open_encoder(entry: ModelEntry, revision: str | None = None) -> Encoder:
    """The encoder for an entry from `encoder_entry`. A hosted one sends nothing until it is used."""
    if entry.embedded:
        return Encoder(entry.model, revision or entry.revision)
    from honed.models.hosted_encoder import HostedEncoder

    return HostedEncoder(entry, revision)
