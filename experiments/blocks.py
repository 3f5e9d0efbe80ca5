"""The blocks of an experiment file that belong to no layer below: `data`, `optimizer` and `parts`."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import JsonValue, model_validator

from honed.core.validation import Settings
from honed.data.text import path_from


class DataFiles(Settings):
    train: Path | None = None
    """The rows to learn from. A router whose `intents` have descriptions can do without, if it has `test`."""
    dev: Path | None = None
    """The rows on which the finalists meet. Left out, they are taken from `train`."""
    test: Path | None = None
    """The rows that give the verdict, and steer nothing. Left out, they are taken from `train`."""
    extra: list[Path] = []
    """More rows, which are split as those of `train` are."""
    reviewed: bool = True
    """Use the rows that `honed review` has accepted. See docs/operating.md#in-the-next-compile."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("extra"), str | Path):
            return given | {"extra": [given["extra"]]}
        return {"train": given} if isinstance(given, str | Path) else given

    def found_from(self, folder: Path) -> Self:
        splits = {name: path_from(folder, path) for name in ("train", "dev", "test") if (path := getattr(self, name))}
        return self.model_copy(update=splits | {"extra": [path_from(folder, each) for each in self.extra]})


class OptimizerSettings(Settings):
    name: Literal["auto", "none", "bootstrap", "bootstrap_rs", "mipro", "gepa", "simba"] = "auto"
    """`auto` is Honed's search, `none` only scores and registers, and the others are DSPy's."""
    options: dict[str, JsonValue] = {}
    """For one of DSPy's optimizers: keywords of its constructor or its `compile`."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _usable_options(self) -> Self:
        if self.options and self.name in ("auto", "none"):
            raise ValueError(f"{self.name} takes no options.")
        for key in self.options.keys() & {"log_dir", "use_wandb", "wandb_api_key", "gepa_kwargs", "use_mlflow"}:
            raise ValueError(f'"{key}" cannot be set: it would store pickles or send your data elsewhere.')
        return self


class PartSettings(Settings):
    """Labels for one module inside the program."""

    data: Path
    """The module's labelled file."""
    metric: str | None = None
    """By default, the one that suits the module and its labels."""
    columns: dict[str, str] = {}
    """That file's heading for each of Honed's columns."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"data": given} if isinstance(given, str | Path) else given

    def found_from(self, folder: Path) -> Self:
        return self.model_copy(update={"data": path_from(folder, self.data)})
