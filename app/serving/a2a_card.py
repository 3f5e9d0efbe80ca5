"""The agent card. It needs no key, so it names no tool, route or document."""

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.utils.constants import PROTOCOL_VERSION_0_3, PROTOCOL_VERSION_1_0, TransportProtocol
from starlette.requests import Request
from starlette.responses import JSONResponse

from honed.app.serving.service import Service
from honed.app.serving.versions import Version

_MODES = ["text/plain", "application/json"]


def card_for(service: Service, request: Request, path: str) -> JSONResponse:
    version = service.fleet.champion.version
    # From anyone, since it can only make a client more careful with its key.
    behind_tls = request.headers.get("x-forwarded-proto", "").lower().startswith("https")
    url = f"{'https' if behind_tls else request.url.scheme}://{request.headers['host']}{path}"
    about = service.settings.about or version.shape.about or f"Run {service.name}."
    card = types.AgentCard(
        name=service.name,
        description=about,
        version=version.bundle.manifest.id,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding=TransportProtocol.JSONRPC.value, protocol_version=each)
            for each in (PROTOCOL_VERSION_1_0, PROTOCOL_VERSION_0_3)
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=_MODES,
        default_output_modes=_MODES,
        skills=_skills(service.name, about, version),
    )
    if service.keys:
        card.security_schemes["key"].http_auth_security_scheme.scheme = "bearer"
        card.security_requirements.add().schemes["key"].SetInParent()
    return JSONResponse(agent_card_to_dict(card), headers={"Cache-Control": "no-store"})


def _skills(name: str, about: str, version: Version) -> list[types.AgentSkill]:
    if version.shape.keeps_conversations:
        program = version.program
        able = {
            "answer": program.rag and "Answer questions from its documents, with sources.",
            "act": program.agent and "Look things up and make changes with its tools. A change may wait for approval.",
            "converse": "Hold a conversation, and hand it to a person when that is needed.",
        }
        skills = {key: text for key, text in able.items() if text}
    else:
        needs = version.shape.inputs.json_schema().get("required", [])
        skills = {name: f"{about} Send a JSON object with: {', '.join(needs)}." if len(needs) > 1 else about}
    return [types.AgentSkill(id=key, name=key, description=text, tags=[key]) for key, text in skills.items()]
