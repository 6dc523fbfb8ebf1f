"""The JSON around every answer, for the management API and the call routes alike."""

from oktivo.core.api_model import ApiModel
from oktivo.core.errors import MethodNotAllowed, Refusal
from oktivo.core.jsonvalue import Json, JsonObject

RETRY_AFTER = {"Retry-After": "1"}
CRASHED: JsonObject = {
    "success": False,
    "message": "Oktivo failed, and has logged why",
    "errors": {},
}


class Failure(ApiModel):
    success: bool
    message: str
    errors: dict[str, list[str]]


def success(data: Json) -> JsonObject:
    return {"success": True, "data": data}


def failure(refusal: Refusal) -> JsonObject:
    return {"success": False, "message": refusal.message, "errors": refusal.errors}


def failure_headers(refusal: Refusal) -> dict[str, str]:
    if isinstance(refusal, MethodNotAllowed):
        return {"Allow": refusal.allowed}
    if refusal.status == 401:
        return {"WWW-Authenticate": "Bearer"}
    return RETRY_AFTER if refusal.status == 503 else {}
