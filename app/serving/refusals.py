"""Why a request gets no answer, in terms that every protocol can pass on."""

import math
from typing import Any

import dspy
from starlette.responses import JSONResponse

from honed.core.errors import InputError, OutOfTime
from honed.models.errors import ModelBusy, ModelError, ModelUnavailable, PromptTooLong
from honed.tools.approvals import ApprovalError
from honed.tools.database import StoreError
from honed.tools.secrets import scrubbed

MODEL_FAILED = "The language model failed."


class Refusal(Exception):
    """Its message is fit for a client to read."""

    def __init__(self, status: int, code: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.retry_after = status, code, retry_after

    def body(self) -> dict[str, Any]:
        """In the form that OpenAI's clients read."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        message = str(self).encode(errors="replace").decode()
        return {"error": {"message": message, "type": kind, "code": self.code, "param": None}}

    def response(self) -> JSONResponse:
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        if self.retry_after is not None:
            headers["Retry-After"] = str(math.ceil(self.retry_after))
        elif self.status >= 500:
            # The turn may have written before it failed, and OpenAI's clients would send it again.
            headers["X-Should-Retry"] = "false"
        return JSONResponse(self.body(), self.status, headers)


def refusal_for(error: BaseException, turn: str) -> Refusal:
    """A fault of the server's own may name its files and hosts, so the client gets only the turn's id to quote."""
    logged = f"The server's log has the cause, under {turn}."
    match error:
        case Refusal():
            return error
        case ApprovalError():
            return Refusal(409, "not_decided", str(error))
        case InputError():
            return Refusal(400, "bad_input", scrubbed(str(error)))
        case PromptTooLong():
            return Refusal(400, "context_length_exceeded", "The input does not fit the model. Shorten it.")
        case OutOfTime():
            return Refusal(504, "out_of_time", "The turn did not finish within the server's time limit.")
        case ModelBusy() | ModelUnavailable():
            return Refusal(503, "model_unavailable", f"The language model is not available. {logged}")
        case ModelError() | dspy.AdapterParseError():
            return Refusal(502, "model_failed", f"{MODEL_FAILED} {logged}")
        case StoreError():
            return Refusal(503, "store_unavailable", f"A store cannot be used. {logged}")
    return Refusal(500, "failed", f"The program failed. {logged}")
