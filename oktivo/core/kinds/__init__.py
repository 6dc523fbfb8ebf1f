"""Every kind of tool. Other code asks a kind for a trait, and never compares its name."""

from collections.abc import Callable
from typing import get_args

from oktivo.core.kinds import function, local, mcp, request, webhook
from oktivo.core.kinds.base import Family, ToolKind

# Tools and logs store the name in a column of 10 characters.
KINDS: dict[str, ToolKind] = {
    "request": request.KIND,
    "webhook": webhook.KIND,
    "function": function.KIND,
    "local": local.KIND,
    "mcp": mcp.KIND,
}
FAMILIES: dict[str, tuple[str, ...]] = {
    family: tuple(name for name, kind in KINDS.items() if kind.family == family)
    for family in get_args(Family)
}


def kinds_where(has_trait: Callable[[ToolKind], bool]) -> tuple[str, ...]:
    """The names of the kinds with a trait, for a database filter."""
    return tuple(name for name, kind in KINDS.items() if has_trait(kind))


def traits_of(kind: object) -> ToolKind:
    """For a name that may not be valid yet. An unknown one reads as the default kind."""
    return KINDS.get(str(kind), request.KIND)
