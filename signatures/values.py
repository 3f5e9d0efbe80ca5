"""The values that programs return."""

from pydantic import BaseModel, ConfigDict


class Hit(BaseModel):
    """A document that matches a query."""

    model_config = ConfigDict(frozen=True)

    doc_id: str
    score: float
    """From 0 to 1, relative to the other hits for the same query."""
    text: str
    """The part of the document that matches best."""
    title: str = ""
    url: str = ""


class Citation(BaseModel):
    """Where an answer comes from."""

    model_config = ConfigDict(frozen=True)

    doc_id: str
    quote: str
    """Text that stands in the document, to the letter."""
    title: str = ""
    url: str = ""
