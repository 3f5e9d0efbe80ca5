"""How an index is made, and the alternatives that an experiment leaves open."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from honed.core.files import digest
from honed.core.validation import Settings, type_adapter
from honed.models.embedded.image_encoder import ImageModel
from honed.models.entry import ModelEntry, locate
from honed.retrieval import terms
from honed.retrieval.chunking import Chunker

Prefix = Literal["headings", "title", "none", "written"]
Tokens = Annotated[int, Field(ge=16, le=8192)]
ChildTokens = Annotated[int, AfterValidator(lambda tokens: tokens and type_adapter(Tokens).validate_python(tokens))]
Linking = Literal["none", "names", "written"]
Summaries = Literal["none", "extractive", "written"]

KNOBS = ("encoder", "chunker", "chunk_tokens", "prefix", "questions", "child_tokens", "graph", "tree")
UNWRITTEN = {"prefix": "headings", "graph": "names", "tree": "extractive"}
"""The settings that can be `written` by a model, and what comes nearest with none."""


def is_written(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("questions")) or any(settings.get(name) == "written" for name in UNWRITTEN)


def _off(value: Any) -> Any:
    """A part that is off is not stored, so a recipe's id does not depend on which parts Honed has."""
    return Field(value, exclude_if=lambda given: given == value)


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
    child_tokens: ChildTokens = _off(0)
    """Above 0, a chunk is also found by each of its parts of this size."""
    graph: Linking = _off("none")
    tree: Summaries = _off("none")
    writer: ModelEntry | None = None
    """The model that writes questions, and whatever is `written`."""
    image_encoder: ImageModel | None = _off(None)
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
    """Where text is cut. By default `structure`. See docs/retrieval.md#indexing-and-searching."""
    chunk_tokens: Annotated[list[Tokens], _SEVERAL] = []
    """A chunk's size, in the encoder's tokens. By default 224."""
    prefix: Annotated[list[Prefix], _SEVERAL] = []
    """What is indexed before each chunk. By default its `headings`."""
    questions: Annotated[list[bool], _SEVERAL] = []
    """Whether a chunk is also found by a question that a model writes for it. By default not."""
    child_tokens: Annotated[list[ChildTokens], _SEVERAL] = []
    """Above 0, a chunk is also found by its parts of this size. See docs/graphs-and-trees.md#parents."""
    graph: Annotated[list[Linking], _SEVERAL] = []
    """A graph of the entities in the corpus. See docs/graphs-and-trees.md#the-graph."""
    tree: Annotated[list[Summaries], _SEVERAL] = []
    """A tree of summaries. See docs/graphs-and-trees.md#the-tree."""
    image_encoder: str | None = None
    """A CLIP or SigLIP model. See docs/images.md#finding-pictures-by-their-looks."""

    @property
    def written(self) -> bool:
        return any(is_written({name: value}) for name, values in self if isinstance(values, list) for value in values)

    def found_from(self, folder: Path) -> Self:
        return self.model_copy(update={"image_encoder": self.image_encoder and locate(self.image_encoder, folder)})
