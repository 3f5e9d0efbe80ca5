"""Built-in programs of each kind, served without a compile, for the tests of chat clients."""

import threading
from contextlib import contextmanager
from dataclasses import replace

from honed.app.serving.shape import Shape
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.programs.base import serve

from shop import says

SHOES = "How long do I have to return shoes?"
TWO_SENTENCES = "Shoes can be returned within 30 days. Electronics can be returned within 14 days."
UNSUPPORTED = "Shoes can be returned within 30 days. You also get 500 euros. Enjoy."


def put(host, program, entry=None):
    """Make this program the champion's."""
    program = serve(program, Gateway([ModelEntry(**entry)])) if entry else program
    champion = host.service.fleet.champion
    host.service.fleet.champion = replace(
        champion, version=replace(champion.version, program=program, shape=Shape(program))
    )


@contextmanager
def held_after_a_sentence(model):
    """The model goes on past the start of its second sentence only once the event is set."""
    go = threading.Event()

    def pieces(text):
        cut = text.index("Electronics") + len("Electronics can")
        yield text[:cut]
        assert go.wait(30)
        yield from text[cut:]

    model.answer, model.pieces = says(TWO_SENTENCES), pieces
    try:
        yield go
    finally:
        go.set()
