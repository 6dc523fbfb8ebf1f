"""Merges a schema's `$ref` and `allOf` into it, one level at a time, and caches the result."""

from functools import cached_property
from itertools import islice, product

from oktivo.core.api_model import without
from oktivo.core.importers.openapi.document import explain_ref, list_of, object_of, text_of
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.schema import follow_ref

# In a merged schema: why one of its references couldn't be followed.
BROKEN = "x-oktivo-broken"

# Marks a combination of variants from several `oneOf`s. Combining it again could loop without end.
_PAIRED = "x-oktivo-paired"
# In a merged schema that has a discriminator: the reference by which its children extend it.
_OWN_REF = "x-oktivo-ref"
_MOST_VARIANTS = 200
_COMBINERS = frozenset({"$ref", "allOf"})
_CHOOSERS = frozenset({"oneOf", "anyOf"})


class Merger:
    def __init__(self, document: JsonObject) -> None:
        self._document = document
        # A measure of the work done so far, since references let a small document ask for much.
        self.steps = 0
        # By `id()`. The schema is kept too, or Python could give its id to another object.
        self._merged: dict[int, tuple[Json, JsonObject]] = {}

    def merge(self, schema: Json) -> JsonObject:
        self.steps += 1
        if not isinstance(schema, dict) or not (
            "$ref" in schema or "allOf" in schema or _find_optional(schema)
        ):
            return object_of(schema)
        if id(schema) not in self._merged:
            self._merged[id(schema)] = schema, {}  # a reference back to it gets {}
            try:
                self._merged[id(schema)] = schema, self._merge_parts(schema)
            except RecursionError:
                self._merged[id(schema)] = schema, {BROKEN: "Its references are nested too deeply"}
        return self._merged[id(schema)][1]

    def fold(self, merged: JsonObject) -> JsonObject | None:
        """Merges an object's variants into one with all their fields.

        None if one isn't an object.
        """
        variants = self._list_variants(merged)
        if not variants and (children := self._list_children(merged)):
            variants = [merged, *children.values()]
            merged = self._name_kinds(merged, children)
        if not variants:
            return merged if is_object(merged) else None
        if not all(is_object(each) or "type" not in each for each in variants):
            return merged if merged.get("properties") else None
        choices: dict[str, list[Json]] = {}
        for variant in variants:
            for name, child in object_of(variant.get("properties")).items():
                self.steps += 1
                choices.setdefault(name, []).append(child)
        properties = {name: {"anyOf": s} if s[1:] else s[0] for name, s in choices.items()}
        shared = set.intersection(*(set(required_of(each)) for each in variants))
        return {
            **without(merged, _CHOOSERS),
            "type": "object",
            "properties": {**properties, **object_of(merged.get("properties"))},
            "required": [*required_of(merged), *shared],
        }

    def _list_variants(self, merged: JsonObject) -> list[JsonObject]:
        variants, seen = [], set()
        waiting = variants_of(merged)[:_MOST_VARIANTS]
        for written in waiting:
            variant = self.merge(written)
            if id(variant) not in seen and variant.get("type") != "null":
                seen.add(id(variant))
                waiting += variants_of(variant)[: _MOST_VARIANTS - len(waiting)]
                if variant.get("properties") or not variants_of(variant):
                    variants.append(variant)
        return variants

    def _list_children(self, merged: JsonObject) -> dict[str, JsonObject]:
        """The schemas that extend a parent with a discriminator, by the value that picks each."""
        if _OWN_REF not in merged:
            return {}
        refs = self._extenders.get(merged[_OWN_REF], [])[:_MOST_VARIANTS]
        for ref in refs:
            further = (each for each in self._extenders.get(ref, ()) if each not in refs)
            refs += list(islice(further, _MOST_VARIANTS - len(refs)))
        mapping = object_of(object_of(merged["discriminator"]).get("mapping"))
        self.steps += len(mapping)
        kinds = {text_of(ref).rpartition("/")[2]: kind for kind, ref in mapping.items()}
        children = {}
        for ref in refs:
            child, name = object_of(follow_ref(self._document, ref)), ref.rpartition("/")[2]
            own = child.get("x-discriminator-value") or child.get("x-ms-discriminator-value")
            children[kinds.get(name) or text_of(own) or name] = self.merge(child)
        return children

    @cached_property
    def _extenders(self) -> dict[str, list[str]]:
        """For each named schema's reference, those of the schemas that have it in `allOf`."""
        extenders: dict[str, list[str]] = {}
        for home in ("#/components/schemas", "#/definitions"):
            for name, schema in object_of(follow_ref(self._document, home)).items():
                for part in list_of(object_of(schema).get("allOf")):
                    parent = text_of(object_of(part).get("$ref"))
                    extenders.setdefault(parent, []).append(f"{home}/{name}")
        return extenders

    def _name_kinds(self, parent: JsonObject, children: dict[str, JsonObject]) -> JsonObject:
        """The parent, with its discriminator's field saying which values pick which fields."""
        written, own = parent["discriminator"], object_of(parent.get("properties"))
        name = text_of(object_of(written).get("propertyName", written))
        if not name:
            return parent
        kinds = []
        for kind, child in children.items():
            added = [key for key in object_of(child.get("properties")) if key not in own]
            kinds.append(f"{kind} (with {', '.join(added)})" if added else kind)
        field = self.merge(own.get(name)) or {"type": "string"}
        about = f"Such as {'; '.join(kinds)}. {text_of(field.get('description'))}"
        return {**parent, "properties": {**own, name: {**field, "description": about}}}

    def _merge_parts(self, schema: JsonObject) -> JsonObject:
        parts = [self.merge(part) for part in list_of(schema.get("allOf"))]
        if ref := text_of(schema.get("$ref")):
            target = follow_ref(self._document, ref)
            parts.insert(0, {BROKEN: explain_ref(ref)} if target is None else self.merge(target))
        own = without(schema, _COMBINERS)
        if optional := _find_optional(schema):
            parts.append(self.merge(optional))
            own = {**without(own, _CHOOSERS), "nullable": True}
        parts.append(own)
        merged = {key: value for part in parts for key, value in part.items()}
        choices = {id(variants): variants for part in parts if (variants := variants_of(part))}
        if len(choices) > 1 and _PAIRED not in schema:
            ways = islice(product(*choices.values()), _MOST_VARIANTS)
            merged["oneOf"] = [{"allOf": list(way), _PAIRED: True} for way in ways]
            self.steps += len(merged["oneOf"]) * len(choices)
        merged["required"] = list({name: None for part in parts for name in required_of(part)})
        owners = [part["properties"] for part in parts if object_of(part.get("properties"))]
        if owners[1:]:
            merged.pop(_OWN_REF, None)
        if ref and "discriminator" in merged and "$ref" not in object_of(target):
            merged[_OWN_REF] = ref
        # With one source, its own object is kept, since cycles are detected by identity.
        merged["properties"] = _merge_properties(owners) if owners[1:] else (owners or [{}])[0]
        self.steps += len(merged["properties"]) + len(merged["required"])
        return merged


def is_object(merged: JsonObject) -> bool:
    declared = merged.get("type")
    has_fields = bool(merged.get("properties") or merged.get("additionalProperties"))
    return "object" in (list_of(declared) or [declared]) or (has_fields and declared is None)


def variants_of(merged: JsonObject) -> list[Json]:
    return list_of(merged.get("oneOf") or merged.get("anyOf"))


def required_of(merged: JsonObject) -> list[str]:
    return [text_of(name) for name in list_of(merged.get("required"))]


def _find_optional(schema: JsonObject) -> Json:
    """Returns X if the schema is "X or null", as version 3.1 spells a nullable X."""
    variants = variants_of(schema)
    if len(variants) != 2:
        return None
    others = [each for each in variants if object_of(each).get("type") != "null"]
    return others[0] if len(others) == 1 else None


def _merge_properties(owners: list[JsonObject]) -> JsonObject:
    properties: JsonObject = {}
    for owner in owners:
        for name, child in owner.items():
            earlier = properties.get(name, child)
            properties[name] = child if earlier is child else {"allOf": [earlier, child]}
    return properties
