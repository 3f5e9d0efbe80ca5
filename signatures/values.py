"""The values that programs return."""

from pydantic import BaseModel, ConfigDict, Field


class Passage(BaseModel):
    """A place in a document."""

    model_config = ConfigDict(frozen=True)

    doc_id: str
    title: str = ""
    url: str = ""
    source: str = ""
    """The file that the document was read from."""
    date: str = ""
    page: int | None = None
    heading: str = ""
    start: int = 0
    """With `end`, its offsets in the document's text."""
    end: int = 0


class Step(BaseModel):
    """One step on the way to a hit: an entity that the query or another passage names, or a summary."""

    model_config = ConfigDict(frozen=True)

    entity: str = ""
    doc_id: str = ""
    """The document that names the entity, or nothing if the query does."""
    relation: str = ""
    """The sentence that names it, or the relation as a model worded it."""
    start: int = 0
    """With `end`, that sentence's offsets in the document's text."""
    end: int = 0
    summary: str = ""


class Hit(Passage):
    """A document that matches a query."""

    score: float
    """From 0 to 1, relative to the other hits for the same query."""
    text: str
    """The part of the document that matches best."""
    header: str = ""
    """The header row of a table that the text begins inside."""
    path: tuple[Step, ...] = Field((), repr=False, exclude_if=lambda steps: not steps)
    """What raised it, if the index's graph or tree did."""


class Citation(Passage):
    """Where an answer comes from."""

    quote: str
    """Text that stands in the document, to the letter."""
