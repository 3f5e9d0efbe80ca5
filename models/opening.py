"""From a model's entry to its engine. Only the runtime that it needs is imported."""

from functools import lru_cache

from honed.models.embedded.store import Converted, converted
from honed.models.engine import Engine
from honed.models.entry import ModelEntry


def open_engine(entry: ModelEntry) -> Engine:
    if entry.embedded:
        return _embedded_engine(converted(entry.model, "lm", entry.revision))
    if entry.provider == "ollama":
        from honed.models.ollama import OllamaEngine

        return OllamaEngine(entry)
    from honed.models.hosted import HostedEngine

    return HostedEngine(entry)


@lru_cache(maxsize=4)
def _embedded_engine(model: Converted) -> Engine:
    if model.facts()["runtime"] == "chat":
        from honed.models.embedded.chat import ChatEngine

        return ChatEngine(model)
    from honed.models.embedded.seq2seq import Seq2SeqEngine

    return Seq2SeqEngine(model)
