"""Who is calling, as far as the agent server has said. The model and the agent have no say."""

from contextlib import suppress
from dataclasses import dataclass

from oktivo.core.jsonvalue import JsonObject
from oktivo.core.speech import Region, Unclear, normalise

CALLER_NUMBER = "caller_number"


@dataclass(frozen=True, slots=True)
class Caller:
    user_id: str | None = None
    # In E.164. None unless it is a valid number, so "anonymous" is nobody.
    number: str | None = None

    @property
    def identity(self) -> tuple[str, str] | None:
        """Equal for two calls of one caller. None if the caller is unknown."""
        if self.user_id:
            return "user", self.user_id
        return ("number", self.number) if self.number else None


NOBODY = Caller()


def find_caller(user: JsonObject, variables: JsonObject, region: Region) -> Caller:
    """`variables` are those of the call and its conversation, without the agent's."""
    user_id, number = user.get("id") or "", None
    if given := variables.get(CALLER_NUMBER):
        with suppress(Unclear):
            number = normalise(given, "phone", region)
    return Caller(user_id if user_id.strip() else None, number)
