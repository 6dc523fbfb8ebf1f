"""A schema's root as providers want it: only properties, with its rules put into words.

OpenAI and Anthropic refuse a whole request over one `anyOf` at a root, and voice platforms and
Pipecat drop it. Arguments are still checked against the stored schema.
"""

from collections.abc import Iterator

from oktivo.core.api_model import without
from oktivo.core.formats.schemas import inline_refs, map_children
from oktivo.core.jsonvalue import Json, JsonObject, json_text
from oktivo.core.schema import BRANCHES, PARAMETER_NAME
from oktivo.core.truncation import cut_text

_RULES = frozenset(
    {*BRANCHES, "not", "enum", "const", "if", "then", "else"}
    | {"dependentRequired", "dependentSchemas"}
)
_PROSE = frozenset({"title", "description"})
_HOW_MANY = {"anyOf": "at least one", "oneOf": "exactly one"}
_LONGEST_RULE = 2000


def plain_root(root: JsonObject) -> JsonObject:
    """The schema without its root's rules. Properties that only they name become options."""
    if _RULES.isdisjoint(root):
        return root
    whole = inline_refs(root)
    own = whole.get("properties", {})
    found: dict[str, dict[str, Json]] = {}
    for part in _parts(whole):
        for name, child in part.get("properties", {}).items():
            if name not in own:
                found.setdefault(name, {})[json_text(child)] = child
    # Only the root's own names were checked on saving, and Anthropic refuses any other kind.
    lifted = {
        name: {"anyOf": [*forms.values()]} if len(forms) > 1 else next(iter(forms.values()))
        for name, forms in found.items()
        if PARAMETER_NAME.fullmatch(name)
    }
    plain = {**without(whole, _RULES), "properties": {**own, **lifted}}
    if plain.pop("unevaluatedProperties", None) is False and len(lifted) == len(found):
        plain["additionalProperties"] = False
    return plain


def describe_rules(root: JsonObject) -> str:
    """What `plain_root` leaves out, for the model to read."""
    if _RULES.isdisjoint(root):
        return ""
    rules = {key: rule for key, rule in _without_prose(inline_refs(root)).items() if key in _RULES}
    sentences = []
    for keyword, how_many in _HOW_MANY.items():
        if (choices := rules.get(keyword)) and all(map(_only_requires, choices)):
            names = "; ".join(" and ".join(each["required"]) for each in rules.pop(keyword))
            sentences.append(f"Give {how_many} of these: {names}.")
    if rules:
        sentences.append(f"The arguments must also match this JSON Schema: {json_text(rules)}")
    return cut_text(" ".join(sentences), _LONGEST_RULE)


def _parts(schema: JsonObject) -> Iterator[JsonObject]:
    """The schemas, at any depth, that may add properties to this one's object."""
    branches = [branch for keyword in BRANCHES for branch in schema.get(keyword, ())]
    dependents = schema.get("dependentSchemas", {}).values()
    for part in (*branches, schema.get("then"), schema.get("else"), *dependents):
        if isinstance(part, dict):
            yield part
            yield from _parts(part)


def _only_requires(choice: Json) -> bool:
    return (
        isinstance(choice, dict)
        and bool(choice.get("required"))
        and choice.keys() <= {"required", "type"}
    )


def _without_prose(schema: JsonObject) -> JsonObject:
    return map_children(without(schema, _PROSE), _without_prose)
