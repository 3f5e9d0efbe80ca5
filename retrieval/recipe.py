"""How an index is made, and the alternatives that an experiment leaves open."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from honed.core.files import digest
from honed.core.validation import Settings
from honed.models.embedded.image_encoder import ImageModel
from honed.models.entry import ModelEntry, locate
from honed.retrieval import terms
from honed.retrieval.chunking import Chunker

Prefix = Literal["headings", "title", "none", "written"]
Tokens = Annotated[int, Field(ge=16, le=8192)]

KNOBS = ("encoder", "chunker", "chunk_tokens", "prefix", "questions")


class Recipe(BaseModel):
    """Snapshots with the same recipe can stand in for one another."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    corpus: str = ""
    """The experiment's name and its corpus's paths."""
    encoder: ModelEntry
    revision: str
    chunker: Chunker = "structure"
    chunk_tokens: Tokens = 224
    prefix: Prefix = "headings"
    """What is put before each chunk when it is indexed."""
    questions: bool = False
    """Whether a chunk is also found by a question that a model has written for it."""
    writer: ModelEntry | None = None
    """The model that writes prefixes and questions."""
    # Left out when unset, so that other recipes keep their ids.
    image_encoder: ImageModel | None = Field(default=None, exclude_if=lambda value: value is None)
    """The model by which pictures are found from their looks."""
    terms: int = terms.VERSION

    @property
    def id(self) -> str:
        return digest(self.model_dump(mode="json", exclude_defaults=False))

    @property
    def knobs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in KNOBS} | {"encoder": self.encoder.name.removeprefix("local/")}

    @property
    def experiment(self) -> str:
        return self.corpus.partition(":")[0]

    @property
    def calls_models(self) -> bool:
        """Whether indexing takes anything that a budget counts."""
        return bool(self.writer) or not self.encoder.embedded

    @property
    def remote(self) -> list[ModelEntry]:
        """The models outside this process that indexing calls."""
        return [each for each in (self.encoder, self.writer) if each and not each.embedded]


_SEVERAL = BeforeValidator(lambda given: given if isinstance(given, list) else [given])


class IndexSettings(Settings):
    """An experiment's `index:`. One value fixes a setting, and a list gives its alternatives, the baseline first."""

    chunker: Annotated[list[Chunker], _SEVERAL] = []
    chunk_tokens: Annotated[list[Tokens], _SEVERAL] = []
    prefix: Annotated[list[Prefix], _SEVERAL] = []
    questions: Annotated[list[bool], _SEVERAL] = []
    image_encoder: str | None = None

    @property
    def written(self) -> bool:
        return "written" in self.prefix or True in self.questions

    def found_from(self, folder: Path) -> Self:
        return self.model_copy(update={"image_encoder": self.image_encoder and locate(self.image_encoder, folder)})
