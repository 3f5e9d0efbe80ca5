"""The experiment file: what to compile, on which data, within what budget."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import NonNegativeFloat, NonNegativeInt, ValidationError, field_validator, model_validator

from honed.bundles.manifest import Setup
from honed.core.budget import BudgetSettings
from honed.core.errors import InputError
from honed.core.validation import Settings, explain
from honed.data.anonymising import Kinds
from honed.data.personal import KINDS
from honed.data.text import path_from
from honed.experiments.blocks import DataFiles, OptimizerSettings, PartSettings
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


class Experiment(Settings):
    """The keys of an experiment file. Made in Python, its paths are relative to the working folder."""

    name: str
    """The name in the registry: up to 100 letters, digits, dots, dashes and underscores."""
    program: str
    """`search`, `rag`, `router`, `tool_call`, `agent`, `sql`, `assistant` or `module:Class`. See docs/own-module.md."""
    data: DataFiles
    """One labelled file, which Honed splits, or a file for each split. See docs/data.md."""
    corpus: list[Path] = []
    """Folders or files of documents, searched as one. `search` and `rag` need one. See docs/documents.md."""
    index: IndexSettings = IndexSettings()
    """How the corpus is indexed. One value fixes a setting, and a list gives its alternatives, the baseline first."""
    database: DatabaseSettings | None = None
    """A SQLite file, a URL or spreadsheets, or a block that narrows what may be read. See docs/sql.md."""
    tools: Path | None = None
    """The Python file of an agent's tools. See docs/tools.md."""
    limits: RunLimits | None = None
    """The limits on each run of an agent."""
    first_tool: str | None = None
    """The tool that an agent has to call before any other, and before any answer."""
    rung: RungSetting = "auto"
    """How an agent goes about a request. `auto` takes the simplest way that does as well. See docs/plans.md."""
    chain: list[str] = []
    """The tools of the rung `chain`, in order. By default, the sequence that the most rows expect."""
    reflexion: ReflexionSetting = "auto"
    """Whether an agent's answer is judged, and tried again if at fault. See docs/plans.md#reflexion."""
    team: TeamSettings | None = None
    """The members among whom an agent's tools are shared. See docs/teams.md."""
    intents: dict[str, Intent] = {}
    """A router's labels, each with a description, or a block that also has rules. See docs/router.md."""
    routes: dict[str, Route] = {}
    """Where an assistant sends each label: a route's name, or a block. See docs/assistant.md#routes."""
    guards: GuardSettings = GuardSettings()
    """What an assistant screens for, or `off`. See docs/guards.md."""
    memory: MemorySettings | None = None
    """`true`, or a block, has an assistant keep facts about each user. See docs/memory.md#long-term-facts."""
    cache: Caching = "exact"
    """Which questions an assistant answers from its cache. See docs/assistant.md#the-answer-cache."""
    drafts: bool = False
    """Every reply of an assistant waits for a person. See docs/assistant.md#draft-mode."""
    columns: dict[str, str] = {}
    """Your heading for each of Honed's columns, as in `{text: Message, label: Team}`."""
    group: str | None = None
    """A column whose equal values stay on one side of a split, such as a customer. By default, the gold document."""
    personal_data: Kinds = list(KINDS)
    """The kinds that are replaced by placeholders in labelled rows, or `off`. See docs/privacy.md."""
    models: list[ModelEntry] = []
    """The language models to choose among, the baseline first, each a name or a block.

    By default flan-t5-base reads, and SmolLM2-360M uses tools. See docs/models.md.
    """
    encoder: list[ModelEntry] = []
    """The encoder, or for a corpus or a router those to choose among, the baseline first.

    By default all-MiniLM-L6-v2, or a multilingual one if the text calls for it. A hosted one serves only the corpus,
    and if it is paid it needs `budget.usd`. See docs/encoders.md.
    """
    metric: str | None = None
    """A built-in metric or `module:function`. The default suits the program and its labels. See docs/metrics.md."""
    judge: JudgeSettings | None = None
    """A stronger model that grades replies, which makes `rubric` the metric. See docs/metrics.md#a-judge."""
    rules: str = ""
    """Text, or a list of lines, put at the start of every prompt. The search cannot change or drop it."""
    must_pass: Path | None = None
    """A labelled file. A candidate without a full score on every row is never chosen or promoted."""
    include: list[str] = []
    """Files other than Python's that your own module or tools read. They are copied into the bundle."""
    optimizer: OptimizerSettings = OptimizerSettings()
    """What does the search: a name, or a block with options. See docs/compiler.md."""
    teacher: ModelEntry | None = None
    """A strong model that only proposes instructions and works examples."""
    objective: Objective = Objective()
    """Limits on latency or cost, or a floor for the score. See docs/compiler.md#objectives."""
    tune: list[Tunable] = list(get_args(Tunable))
    """What `auto` may change. See docs/compiler.md#what-it-changes."""
    strategy: Strategies = Strategies()
    """Sets or restricts how predictors reason: a name, a list or a block. See docs/strategies.md."""
    parts: dict[str, PartSettings] = {}
    """Modules to compile first, by attribute path, each with a labelled file. See docs/compiler.md#nested-programs."""
    start_from: str | Literal[False] | None = None
    """A version or a bundle whose settings the search begins with.

    After a review it is the champion, unless this is `false`. See docs/compiler.md#warm-starts.
    """
    budget: BudgetSettings = BudgetSettings()
    """The first of these limits that is reached ends the search. See docs/compiler.md#the-budget."""
    cross_validate: bool | None = None
    """A second verdict, from every row. By default, if the test cannot tell. See docs/verdict.md#with-few-rows."""
    margin: NonNegativeFloat = 2.0
    """The loss, in points, that still counts as no worse. See docs/versions.md#promoting."""
    seed: NonNegativeInt = 0
    """Seeds the split of new rows, and the order in which rows are met."""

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
        return {str(label): value for label, value in given.items()} if isinstance(given, dict) else given

    @field_validator("include")
    @classmethod
    def _with_slashes(cls, names: list[str]) -> list[str]:
        return [name.replace("\\", "/") for name in names]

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
        return self.model_copy(
            update={
                "data": self.data.found_from(folder),
                "corpus": [path_from(folder, each) for each in self.corpus],
                "database": self.database and self.database.found_from(folder),
                "tools": self.tools and path_from(folder, self.tools),
                "must_pass": self.must_pass and path_from(folder, self.must_pass),
                "models": [entry.found_from(folder) for entry in self.models],
                "index": self.index.found_from(folder),
                "teacher": self.teacher and self.teacher.found_from(folder),
                "judge": self.judge and self.judge.found_from(folder),
                "parts": {path: each.found_from(folder) for path, each in self.parts.items()},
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
