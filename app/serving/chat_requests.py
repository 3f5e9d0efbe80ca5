"""A request in OpenAI's chat format, as a program's inputs."""

from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from honed.app.serving.chat_content import as_answered
from honed.app.serving.refusals import Refusal
from honed.app.serving.shape import Shape
from honed.signatures.actions import Turn


class ChatPart(BaseModel):
    type: str
    text: str = ""
    refusal: str = ""


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[ChatPart] = Field(default=[], json_schema_extra={"type": ["string", "array", "null"]})
    tool_calls: list[dict[str, Any]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_parts(cls, given: Any) -> Any:
        """Not a union, whose errors would speak of the branch that was not meant."""
        if isinstance(given, dict) and isinstance(content := given.get("content") or "", str):
            return given | {"content": [{"type": "text", "text": content}]}
        return given

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (part.text or part.refusal for part in self.content)))


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Other fields, such as `temperature` and `max_tokens`, are ignored: the compile chose those settings."""

    messages: list[ChatMessage] = Field(description="`system` and `developer` messages are ignored.")
    model: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    conversation: str | None = Field(default=None, description="A stored one, which replaces the earlier messages.")
    user: str | None = Field(default=None, description="The end user. Only a service key may state one.")
    safety_identifier: str | None = Field(default=None, description="Read as `user`.")
    tools: list[dict[str, Any]] | None = Field(default=None, description="For a `tool_call` program.")
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    n: int | None = Field(default=None, description="Only 1.")
    response_format: dict[str, Any] | None = Field(default=None, description="Only `text`.")
    modalities: list[str] | None = Field(default=None, description="Only `text`.")
    logprobs: bool | None = Field(default=None, description="Only false.")
    functions: list[Any] | None = Field(default=None, description="Refused. Send `tools`.")

    @property
    def needs_call(self) -> bool:
        choice = self.tool_choice
        return choice == "required" or (isinstance(choice, dict) and _allowed(choice).get("mode") != "auto")

    def inputs(self, shape: Shape) -> dict[str, Any]:
        self._check(shape)
        # A `system` turn would be read as the program's own summary of the conversation.
        said = [each for each in self.messages if each.role not in ("system", "developer")]
        if not said or said[-1].role != "user":
            why = " This program proposes calls, and does not word a reply from their results." * shape.proposes_calls
            raise Refusal(400, "bad_input", f'The last message has to have the role "user".{why}')
        # Only in the last: a client goes on sending a message that was refused, which must not spoil the rest.
        if other := [part.type for part in said[-1].content if part.type != "text"]:
            raise _unsupported(f'This program reads only text. Leave out the "{other[0][:40]}" part of the message.')
        history = [turn for each in said[:-1] if (turn := _turn(each, with_calls=shape.proposes_calls))]
        tools = {"tools": self._offered()} if shape.proposes_calls else {}
        return shape.inputs_for(said[-1].text, history, self.conversation, **tools)

    def _check(self, shape: Shape) -> None:
        """What a client would go on to rely on is refused, where ignoring it would give a reply that looks right."""
        if self.n not in (None, 1):
            raise _unsupported('A turn has one answer, and may have run tools. Leave out "n".')
        if (self.response_format or {}).get("type", "text") != "text":
            raise _unsupported('Leave out "response_format". The typed outputs are in the field "honed" of the reply.')
        if self.logprobs:
            raise _unsupported('A program has no token probabilities to give. Leave out "logprobs".')
        if set(self.modalities or ()) - {"text"}:
            raise _unsupported('This program writes only text. Leave out "modalities".')
        if self.functions:
            raise _unsupported('Send "tools" in place of "functions".')
        if self.needs_call and not shape.proposes_calls:
            raise _unsupported('This program does not call a client\'s tools. Leave out "tool_choice".')
        if self.conversation and not shape.keeps_conversations:
            raise _unsupported('Only an assistant keeps conversations. Leave out "conversation".')

    def _offered(self) -> list[dict[str, Any]]:
        if not self.tools:
            raise Refusal(400, "bad_input", 'This program chooses among the tools that it is sent. Add "tools".')
        if any(each.get("type", "function") != "function" for each in self.tools):
            raise _unsupported('Each of the "tools" has to have the type "function".')
        if not isinstance(choice := self.tool_choice, dict):
            return [] if choice == "none" else self.tools
        listed = _allowed(choice).get("tools")
        names = [_function(each).get("name") for each in (listed if isinstance(listed, list) else [choice])]
        if not (chosen := [each for each in self.tools if _function(each).get("name") in names]):
            raise Refusal(400, "bad_input", '"tool_choice" names none of the "tools".')
        return chosen


def _turn(message: ChatMessage, *, with_calls: bool) -> Turn | None:
    """A client's own calls and their results mean something only to a program that proposes such calls."""
    if message.role == "user":
        return Turn(role="user", content=message.text) if message.text else None
    lines = [as_answered(message.text)] if message.role == "assistant" or with_calls else []
    for each in map(_function, (message.tool_calls or ()) if with_calls else ()):
        lines.append(f"{each.get('name')}({each.get('arguments', '')})")
    return Turn(role="assistant", content=text) if (text := "\n".join(lines).strip()) else None


def _function(given: Any) -> dict[str, Any]:
    inner = given.get("function", given) if isinstance(given, dict) else None
    return inner if isinstance(inner, dict) else {}


def _allowed(choice: dict[str, Any]) -> dict[str, Any]:
    return inner if isinstance(inner := choice.get("allowed_tools"), dict) else {}


def _unsupported(message: str) -> Refusal:
    return Refusal(400, "unsupported_parameter", message)
