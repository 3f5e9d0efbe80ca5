"""The experiment's `guards:` key."""

import re
from typing import Any, Literal, get_args

from pydantic import Field, field_validator

from honed.core.errors import suggest
from honed.core.validation import Settings
from honed.data.personal import KINDS
from honed.data.rows import MAX_INPUT_CHARACTERS

Action = Literal["redact", "hash", "block", "off"]
Name = Literal["size", "junk", "abuse", "words", "planted", "personal_data", "leak", "unsupported"]

NAMES: tuple[str, ...] = get_args(Name)
_SWITCHES = ("size", "junk", "abuse", "planted", "leak", "unsupported")
_USUAL: dict[str, Action] = {kind: "hash" if kind == "secret" else "redact" for kind in KINDS}


class Replies(Settings):
    """What the user is told when a guard blocks."""

    size: str = "That message is too long for me. Please send the part that matters most."
    """For a message that is too long."""
    junk: str = "I could not make sense of that. Could you put it another way?"
    """For a message that makes no sense."""
    abuse: str = "I would like to help, but I cannot go on with that. What do you need?"
    """For an abusive message."""
    planted: str = "I cannot change or share the way I work. What else can I help with?"
    """For a message that gives the model orders."""
    personal_data: str = "Please do not send personal details such as that here. Ask again without them."
    """For a message with a kind that is set to `block`."""
    leak: str = "I cannot share my instructions. What else can I help with?"
    """In place of an answer that repeats the prompt."""
    unsupported: str = "I could not confirm an answer to that from my sources."
    """In place of an answer that the evidence does not bear out."""
    other: str = "I cannot help with that here."
    """For blocked words, an abusive answer, and a guard of your own."""


class GuardSettings(Settings):
    size: bool = True
    """Block a message of more than `max_characters`."""
    junk: bool = True
    """Block white space, binary data, floods and mashed keys."""
    abuse: bool = True
    """Block threats, hate and obscenity."""
    planted: bool = True
    """Block orders to drop the rules, and cut them out of what is retrieved or what a tool returns."""
    leak: bool = True
    """Block an answer that repeats the prompt."""
    unsupported: bool = True
    """Block an answer with particulars that are not in the evidence."""
    personal_data: dict[str, Action] = _USUAL
    """One action for every kind, or an action for each kind that is to differ from the default."""
    max_characters: int = Field(default=10_000, ge=1, le=MAX_INPUT_CHARACTERS)
    """The longest message."""
    blocked_words: tuple[str, ...] = ()
    """Words and phrases that block a message or an answer, whatever their case or disguise."""
    blocked_patterns: tuple[str, ...] = ()
    """Regular expressions that do the same, matched against the text as it is."""
    watch: tuple[Name, ...] = ()
    """Guards that report what they find and change nothing, for trying them on real traffic."""
    replies: Replies = Replies()
    """What the user is told when a guard blocks."""

    @classmethod
    def from_shorthand(cls, given: Any) -> Any:
        if given is False or given == "off":
            return dict.fromkeys((*_SWITCHES, "personal_data"), False)
        return {} if given is None or given is True or given == "on" else given

    @field_validator("personal_data", mode="before")
    @classmethod
    def _for_every_kind(cls, given: Any) -> dict[str, Any]:
        if not isinstance(given, dict):
            # No tool needs a user's password, so it is only ever restorable if that is asked for by name.
            given = {} if given is True or given == "redact" else dict.fromkeys(KINDS, given)
        # YAML reads a bare `off` as false.
        actions = {kind: "off" if action is False else action for kind, action in given.items()}
        for kind, action in actions.items():
            if kind not in KINDS:
                raise ValueError(f'"{kind}" is not a kind of personal data. {suggest(str(kind), KINDS)}')
            if action not in get_args(Action):
                raise ValueError(f'"{action}" is not an action. {suggest(str(action), get_args(Action))}')
        return _USUAL | actions

    @field_validator("blocked_words", "blocked_patterns", "watch", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("blocked_words")
    @classmethod
    def _not_blank(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        if not all(any(map(str.isalnum, word)) for word in words):
            raise ValueError("Each needs a letter or a digit. For symbols, use blocked_patterns")
        return words

    @field_validator("blocked_patterns")
    @classmethod
    def _compilable(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                if re.search(pattern, ""):
                    raise ValueError(f'"{pattern}" matches an empty text, so it would block everything')
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f'"{pattern}" is not a regular expression ({error})') from None
        return patterns

    @property
    def redacted(self) -> frozenset[str]:
        """The kinds that stay in a message, for the gateway to hide from a remote model and restore in its reply."""
        return self.kinds("redact")

    @property
    def hidden(self) -> frozenset[str]:
        """Those, and secrets, which are hashed only in a user's own message."""
        return self.redacted | (self.kinds("hash") & {"secret"})

    def kinds(self, *actions: Action) -> frozenset[str]:
        return frozenset(kind for kind, action in self.personal_data.items() if action in actions)
