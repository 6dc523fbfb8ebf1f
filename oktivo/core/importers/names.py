"""Names that a model can use, made from whatever an API calls its operations and fields."""

import re
import unicodedata
from collections.abc import Iterable

from oktivo.core.schema import PARAMETER_NAME

_LONGEST = 64
_WORD_EDGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_NOT_A_NOUN = re.compile(r"(?i)api|rest|v[0-9].*|.*[0-9]{2}.*|[0-9]|[{:<$%].*|")
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}
# Twilio filters by `DateSent<` and `DateSent>`, which must not become one name.
_SIGNS = str.maketrans({"<": "_lt", ">": "_gt"})


class Names:
    """Hands out names, each only once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def __contains__(self, name: str) -> bool:
        return name in self._uses

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            suffix = f"_{self._uses[wanted]}"
            name = wanted[: _LONGEST - len(suffix)] + suffix
        self._uses[name] = 1
        return name


def snake_case(text: str, fallback: str) -> str:
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text[:500]))
    name = "_".join(re.findall(r"[a-z0-9]+", _WORD_EDGE.sub("_", plain).lower()))
    return (name if name[:1].isalpha() else f"{fallback}_{name}")[:_LONGEST].rstrip("_")


def name_parameter(written: str) -> str:
    """The name as it is where a model can use it, and its nearest safe spelling otherwise."""
    if written == "now":  # `{{now}}` is the server's clock
        return "now_value"
    if PARAMETER_NAME.fullmatch(written):
        return written
    return snake_case(written.translate(_SIGNS), "value")


def name_request(method: str, path: str) -> str:
    """`POST /v1/orders/42/refunds` is `create_orders_refunds`."""
    segments = re.sub(r"\.(json|xml|php|aspx?)$", "", path.partition("?")[0]).split("/")
    nouns = [segment for segment in segments if not _NOT_A_NOUN.fullmatch(segment)]
    return snake_case(" ".join([_VERBS[method], *(nouns[-2:] or ["data"])]), "call")
