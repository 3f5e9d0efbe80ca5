"""The experiment file: what to compile, on which data, within what budget."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import (
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    ValidationError,
    field_validator,
    model_validator,
)

from honed.bundles.manifest import Setup
from honed.core.budget import BudgetSettings
from honed.core.errors import InputError
from honed.core.validation import Settings, explain
from honed.data.anonymising import Kinds
from honed.data.personal import KINDS
from honed.experiments.yaml_file import read_yaml
from honed.models.encoding import encoder_entry
from honed.models.entry import ModelEntry
from honed.models.judge import JudgeSettings
from honed.models.strategies.settings import Strategies
from honed.optimizers.objective import Objective
from honed.optimizers.optimizer import Tunable
from honed.programs.acting.limits import RunLimits
from honed.programs.acting.rungs import ReflexionSetting, RungSetting
from honed.programs.assisting.settings import Caching, MemorySettings, Route
from honed.programs.guards.settings import GuardSettings
from honed.programs.routing.intents import Intent
from honed.programs.teams.settings import TeamSettings
from honed.retrieval.recipe import IndexSettings
from honed.tools.sql.settings import DatabaseSettings

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"


class DataFiles(Settings):
    train: Path | None = None
    """It may be left out for a router whose `intents` have descriptions."""
    dev: Path | None = None
    test: Path | None = None
    extra: list[Path] = []
    """More rows, which are split as those of `train` are."""
    reviewed: bool = True
    """Use the rows that `honed review` has accepted."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("extra"), str | Path):
            return given | {"extra": [given["extra"]]}
        return {"train": given} if isinstance(given, str | Path) else given


class OptimizerSettings(Settings):
    name: Literal["auto", "none", "bootstrap", "bootstrap_rs", "mipro", "gepa", "simba"] = "auto"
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
    metric: str | None = None
    columns: dict[str, str] = {}

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        return {"data": given} if isinstance(given, str | Path) else given


class Experiment(Settings):
    """The keys of an experiment file. Made in Python, its paths are relative to the working folder."""

    name: str
    program: str
    """`search`, `rag`, `router`, `tool_call`, `agent`, `sql`, `assistant`, or `module:Class`."""
    data: DataFiles
    corpus: list[Path] = []
    """Folders or files of documents, searched as one."""
    index: IndexSettings = IndexSettings()
    database: DatabaseSettings | None = None
    tools: Path | None = None
    """A Python file of tools."""
    limits: RunLimits | None = None
    """On each run of an agent."""
    first_tool: str | None = None
    """The tool that an agent has to call before any other."""
    rung: RungSetting = "auto"
    """How an agent goes about a request. With `auto`, the compiler takes the simplest way that does as well."""
    chain: list[str] = []
    """The tools of the rung `chain`, in order. By default, the sequence that the most rows expect."""
    reflexion: ReflexionSetting = "auto"
    team: TeamSettings | None = None
    """The members among whom an agent's tools are shared."""
    intents: dict[str, Intent] = {}
    """A router's labels, each with a description or rules."""
    routes: dict[str, Route] = {}
    """Where an assistant sends each label."""
    guards: GuardSettings = GuardSettings()
    memory: MemorySettings | None = None
    """Long-term facts about each user."""
    cache: Caching = "exact"
    drafts: bool = False
    """Every reply waits for a person."""
    columns: dict[str, str] = {}
    """Your heading for each of Honed's columns."""
    group: str | None = None
    """The column whose equal values have to stay on one side of a split."""
    personal_data: Kinds = list(KINDS)
    """The kinds that are replaced by placeholders in labelled rows."""
    models: list[ModelEntry] = []
    encoder: list[ModelEntry] = []
    """For a corpus, those to choose among, the baseline first."""
    metric: str | None = None
    judge: JudgeSettings | None = None
    """The model that grades replies for the metric `rubric`, which is then the default."""
    rules: str = ""
    must_pass: Path | None = None
    include: list[str] = []
    """Files other than Python's that your module reads."""
    optimizer: OptimizerSettings = OptimizerSettings()
    teacher: ModelEntry | None = None
    """A strong model that only proposes instructions and works examples."""
    objective: Objective = Objective()
    tune: list[Tunable] = list(get_args(Tunable))
    """What `auto` may change."""
    strategy: Strategies = Strategies()
    """Sets or restricts how predictors reason."""
    parts: dict[str, PartSettings] = {}
    """Modules of the program, by attribute path, to compile first on labels of their own."""
    start_from: str | Literal[False] | None = None
    """A version or a bundle whose settings the search begins with. By default the champion, after a review."""
    budget: BudgetSettings = BudgetSettings()
    cross_validate: bool | None = None
    """By default, only if the test rows cannot tell and the search has left enough of the budget."""
    margin: NonNegativeFloat = 2.0
    """The loss, in points, that still counts as no worse."""
    seed: NonNegativeInt = 0

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # A key with nothing after it is as good as left out.
        given = {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}
        return given | {
            key: [given[key]]
            for key in ("models", "include", "tune", "corpus", "encoder", "chain")
            if isinstance(given.get(key), str | dict | Path | ModelEntry)
        }

    @field_validator("name")
    @classmethod
    def _usable_in_a_reference(cls, name: str) -> str:
        if not re.fullmatch(NAME, name):
            raise ValueError("Use up to 100 letters, digits, dots, dashes and underscores, with no spaces.")
        return name

    @model_validator(mode="after")
    def _suits_the_optimizer(self) -> Self:
        for key in ("tune", "objective", "cross_validate") if self.optimizer.name not in ("auto", "none") else ():
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} has no effect on {self.optimizer.name}. Remove it, or use optimizer: auto.")
        return self

    @model_validator(mode="after")
    def _judged_by_rubric(self) -> Self:
        if self.judge and self.metric not in (None, "rubric"):
            raise ValueError(f"judge has no effect on the metric {self.metric}. Remove one of them.")
        return self

    @model_validator(mode="after")
    def _something_to_learn_from(self) -> Self:
        if not self.data.train and not (self.program == "router" and self.intents and self.data.test):
            raise ValueError(
                '"data.train" is missing. Add it. Only a router with intents and data.test can do without.'
            )
        return self

    @field_validator("tools", mode="before")
    @classmethod
    def _one_file(cls, tools: Any) -> Any:
        if isinstance(tools, list | dict):
            raise ValueError("Name one Python file. MCP servers, OpenAPI specs and built-in tools are declared in it.")
        return tools

    @field_validator("encoder", mode="before")
    @classmethod
    def _priced_as_encoders(cls, given: Any) -> Any:
        """An encoder's price has no output."""
        if not isinstance(given, list):
            return given
        return [encoder_entry(each, Path()) if isinstance(each, dict) and "price" in each else each for each in given]

    @field_validator("cache", mode="before")
    @classmethod
    def _switched(cls, given: Any) -> Any:
        """YAML reads a bare `off` as false."""
        return ("exact" if given else "off") if isinstance(given, bool) else given

    @field_validator("memory", mode="before")
    @classmethod
    def _none_if_off(cls, given: Any) -> Any:
        return None if given is False else given

    @field_validator("routes", "intents", mode="before")
    @classmethod
    def _labels_as_text(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(isinstance(label, bool) for label in given):
            raise ValueError("YAML reads yes, no, on and off as true or false. Put quotes around that label.")
        return {str(label): value for label, value in given.items()} if isinstance(given, dict) else given

    @field_validator("rules", mode="before")
    @classmethod
    def _one_text(cls, rules: Any) -> Any:
        return "\n".join(rules) if isinstance(rules, list) and all(isinstance(rule, str) for rule in rules) else rules

    @property
    def embedded_encoder(self) -> str | None:
        """The one that routers, agents and nearest demos use. None is the default."""
        return self.encoder[0].model if self.encoder and self.encoder[0].embedded else None

    @property
    def setup(self) -> Setup:
        encoders = [each.model for each in self.encoder if each.embedded]
        same = {key: getattr(self, key) for key in Setup.model_fields.keys() & type(self).model_fields.keys()}
        remote = not all(each.embedded for each in self.models)
        return Setup(encoders=encoders, remote_models=remote, models_listed=bool(self.models), **same)

    def found_from(self, folder: Path) -> Self:
        """The same experiment with its paths made absolute."""

        def at(path: Path | None) -> Path | None:
            return folder / Path(str(path).replace("\\", "/")).expanduser() if path else None

        return self.model_copy(
            update={
                "data": self.data.model_copy(
                    update={name: at(getattr(self.data, name)) for name in ("train", "dev", "test")}
                    | {"extra": [*map(at, self.data.extra)]}
                ),
                "corpus": [at(each) for each in self.corpus],
                "database": self.database and self.database.found_from(folder),
                "tools": at(self.tools),
                "must_pass": at(self.must_pass),
                "models": [entry.found_from(folder) for entry in self.models],
                "index": self.index.found_from(folder),
                "teacher": self.teacher and self.teacher.found_from(folder),
                "judge": self.judge and self.judge.found_from(folder),
                "parts": {path: each.model_copy(update={"data": at(each.data)}) for path, each in self.parts.items()},
                "encoder": [encoder_entry(each, folder) for each in self.encoder],
            }
        )


def read_experiment(source: str | Path | Mapping[str, Any] | Experiment) -> tuple[Experiment, Path]:
    """The experiment as it was written, and the folder that its paths start from."""
    if isinstance(source, Experiment):
        return source, Path()
    path = None if isinstance(source, Mapping) else Path(source)
    try:
        given = read_yaml(path, "It needs at least name, program and data.") if path else source
        return Experiment.model_validate(given), path.parent if path else Path()
    except ValidationError as error:
        raise InputError(f"{path or 'The experiment'}: {explain(error)}") from None
