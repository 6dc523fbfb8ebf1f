"""Repairs the slips in a model's arguments that have exactly one meaning."""

import copy
import math
import re
from collections.abc import Collection

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, parse_json
from oktivo.core.limits import MAX_JSON_DEPTH
from oktivo.core.results import invalid_arguments
from oktivo.core.slots import Slot

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "false": False}
_OPENERS = {"[": "array", "{": "object"}
# n8n adds all but the last, and Retell the last.
_CLIENT_KEYS = frozenset({"toolCallId", "sessionId", "chatInput", "action", "execution_message"})


class Repairs:
    """One call's repairs. Its notes hold declared names only, since a value may be sensitive."""

    __slots__ = ("_notes", "_send_null")

    def __init__(self, notes: list[str], send_null: Collection[str]) -> None:
        self._notes = notes
        self._send_null = send_null

    def note(self, name: str, repair: str) -> None:
        if (note := f"Repaired {name or 'the arguments'}: {repair}") not in self._notes:
            self._notes.append(note)

    def drop_client_keys(self, sent: JsonObject, root: Slot) -> JsonObject:
        if _CLIENT_KEYS.isdisjoint(sent):
            return sent
        added = (sent.keys() & _CLIENT_KEYS) - root.properties.keys()
        # An `action` with no sign of n8n is the model's own, and may say "cancel".
        if sent.get("action") != "sendMessage" and added.isdisjoint({"chatInput", "toolCallId"}):
            added.discard("action")
        for name in sorted(added):
            self.note(name, "dropped, since the client added it")
        return {name: value for name, value in sent.items() if name not in added}

    def tidy(self, value: Json, slot: Slot, name: str = "") -> Json:
        """The quick pass that every call takes: unwanted nulls, and numbers and booleans."""
        if isinstance(value, str):
            is_text = "string" in slot.types or slot.speech_type
            return value if is_text else self._retype(value, slot.types, name)
        if isinstance(value, dict):
            tidied = {}
            for key, item in value.items():
                declared = slot.properties.get(key)
                if declared and type(item) in declared.plain_types:
                    tidied[key] = item
                    continue
                if declared and declared.speech_type and self._is_unfilled(item, slot, key):
                    self.note(key, "left out, since it was empty")
                    continue
                # Models fill the options that they don't want with null.
                is_meant = key in slot.required and declared and "null" in declared.types
                if item is not None or is_meant or (name and not slot.properties):
                    label = key if declared else name or "an extra argument"
                    tidied[key] = self.tidy(item, declared or slot.others, label)
            return tidied
        if isinstance(value, list):
            return [self.tidy(item, slot.items, name) for item in value]
        if isinstance(value, float):
            if not math.isfinite(value):
                raise invalid_arguments({name[:64]: "is too large a number"})
            # Some providers send every number as a float, and `/orders/7.0` is another route.
            if value.is_integer() and "integer" in slot.types:
                return int(value)
        return value

    def repair(self, value: Json, slot: Slot, name: str = "", depth: int = 0) -> Json:
        """The pass for arguments that failed their check. It leaves alone what may be valid."""
        if depth > MAX_JSON_DEPTH:
            raise invalid_arguments({name: f"is nested over {MAX_JSON_DEPTH} levels deep"})
        if isinstance(value, dict):
            return self._repair_object(value, slot, name, depth + 1)
        if isinstance(value, list):
            if slot.has_irregular_children:
                return value
            return [self.repair(item, slot.items, name, depth + 1) for item in value]
        if value is None or slot.may_take(value):
            return value
        if isinstance(value, str) and (inner := _json_in(value, slot)) is not None:
            self.note(name, "read from JSON text")
            return self.repair(self.tidy(inner, slot, name), slot, name, depth)
        return self._repair_scalar(value, slot, name)

    def _repair_object(self, value: JsonObject, slot: Slot, name: str, depth: int) -> JsonObject:
        repaired = {}
        for key, item in value.items():
            if (declared := slot.properties.get(key)) is None:
                is_known = not slot.has_irregular_children
                repaired[key] = self.repair(item, slot.others, name, depth) if is_known else item
            # Kept when it is needed, so that the refusal says what form it takes.
            elif self._is_blank(item, declared, key) and (
                key not in slot.always_required or declared.default is not None
            ):
                self.note(key, "left out, since it was empty")
            else:
                repaired[key] = self.repair(item, declared, key, depth)
        for key in slot.always_required:
            if key not in repaired and (default := slot.child(key).default) is not None:
                self.note(key, "given its default")
                repaired[key] = copy.deepcopy(default)
        return repaired

    def _is_unfilled(self, value: Json, parent: Slot, name: str) -> bool:
        return self._says_nothing(value, name) and name not in parent.required

    def _is_blank(self, value: Json, slot: Slot, name: str) -> bool:
        return self._says_nothing(value, name) and not (
            slot.may_take(value) or slot.choices_like(value)
        )

    def _says_nothing(self, value: Json, name: str) -> bool:
        # Where a null is sent, the word may mean either "clear it" or "leave it".
        words = ("",) if name in self._send_null else ("", "null")
        return isinstance(value, str) and value.strip() in words

    def _repair_scalar(self, value: Json, slot: Slot, name: str) -> Json:
        if len(alike := slot.choices_like(value)) == 1:
            self.note(name, "matched to the one listed value that fits")
            return next(iter(alike))
        # Not a float, whose text is lost: 1.1 may have been written 1.10.
        if type(value) is int and "string" in slot.types and not slot.types & {"integer", "number"}:
            self.note(name, "a number read as text")
            return str(value)
        if isinstance(value, str) and value.strip() and slot.may_take(value.strip()):
            self.note(name, "spaces around it removed")
            return value.strip()
        return value

    def _retype(self, text: str, types: set[str], name: str) -> Json:
        word = text.strip().lower()
        if "boolean" in types and word in _BOOLEANS:
            self.note(name, "text read as true or false")
            return _BOOLEANS[word]
        if ("integer" in types or "number" in types) and _NUMBER.fullmatch(word):
            self.note(name, "text read as a number")
            number = parse_json(word)
            return int(number) if "integer" in types and number == int(number) else number
        return text


def _json_in(text: str, slot: Slot) -> Json:
    if _OPENERS.get(text.lstrip()[:1]) not in slot.types:
        return None
    try:
        return parse_json(text)
    except Invalid:
        return None
