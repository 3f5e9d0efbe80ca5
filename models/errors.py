"""How a model call fails. These are DSPy errors too, so they pass through its LM unwrapped."""

from dspy.utils.exceptions import ContextWindowExceededError, LMError

from honed.core.errors import HonedError


class ModelError(HonedError, LMError):
    """One call failed. Another prompt may still succeed."""


class ModelUnavailable(ModelError):
    """No call can succeed: the server is down, the key is refused or the model does not exist."""


class ModelBusy(ModelError):
    """A rate limit, timeout or server fault, which is worth another try."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelTimeout(ModelBusy):
    """The request was sent and no reply came, so it may still be billed."""


class BrokeOff(ModelTimeout):
    """A streamed reply began and did not end."""

    def __init__(self, where: str, detail: str = "the stream ended early") -> None:
        super().__init__(f"{where} broke off its reply: {detail.rstrip('.')}.")


class ModelUnreachable(ModelBusy):
    """No connection could be made. If that lasts, the model is unavailable."""


class PromptTooLong(ModelError, ContextWindowExceededError):
    def __init__(self, model: str, detail: str) -> None:
        advice = "Nothing was cut. Shorten the input, or use a model with a larger context."
        ContextWindowExceededError.__init__(
            self, message=f"The prompt does not fit {model}: {detail.rstrip('.')}. {advice}"
        )
