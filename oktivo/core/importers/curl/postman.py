"""Postman's `{{variables}}`: each becomes a parameter, unless it stands for a credential."""

import re

from oktivo.core.credential_detection import names_a_credential
from oktivo.core.importers.names import Names, name_parameter, snake_case
from oktivo.core.importers.spans import JSON_STRING
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.placeholders import USER_FIELDS

POSTMAN_VARIABLE = re.compile(r"\{\{ *+(\$?[^\W\d][\w .:-]{0,100})\}\}")

_SERVER_VALUE = re.compile(
    rf"now|conversation\.id|(saved|secrets)\.[\w-]+|user\.({'|'.join(USER_FIELDS)})(\.[\w-]+)*",
    re.ASCII,
)
_KEY_BEFORE = re.compile(r"""([\w-]++)(?:=|"\s*+:\s*+"?)$""")
_MORE_CREDENTIALS = ("key", "jwt", "bearer", "pat", "pass", "pwd")


class Variables:
    """Rewrites one command's variables, and remembers what they became."""

    def __init__(self) -> None:
        self.parameters: JsonObject = {}
        self.secrets: dict[str, str] = {}
        self._credentials: dict[str, None] = {}
        self._given: dict[str, str] = {}
        self._names = Names()

    def in_credential(self, text: str) -> str:
        """Rewrites text that is about to move to `auth`, where placeholders aren't filled."""
        return POSTMAN_VARIABLE.sub(lambda found: self._stand_in(found[1].strip()), text)

    def in_header(self, name: str, value: str) -> str:
        found = POSTMAN_VARIABLE.findall(value)
        if names_a_credential(name) and not any(map(_SERVER_VALUE.fullmatch, found)):
            return self.in_credential(value)
        return self.in_text(value)

    def in_text(self, text: str) -> str:
        return POSTMAN_VARIABLE.sub(self._rewrite, text)

    def in_json(self, text: str) -> str:
        rewritten = self.in_text(text)
        # A variable without quotes stands for a JSON value, not for text.
        for name in POSTMAN_VARIABLE.findall(JSON_STRING.sub("", rewritten)):
            if name in self.parameters:
                is_flag = re.match(r"(is|has)[_A-Z]", name)
                self.parameters[name] = {"type": "boolean" if is_flag else "number"}
        return rewritten

    def list_warnings(self) -> list[str]:
        warnings = [
            f"{{{{{name}}}}} stands for a credential: enter the real one in auth"
            for name in self._credentials
        ]
        if self.parameters:
            names = ", ".join(self.parameters)
            warnings.append(f"Variables became parameters ({names}): check and describe each")
        return warnings

    def _stand_in(self, written: str) -> str:
        self._credentials[written] = None
        return f"<{written}>"

    def _rewrite(self, found: re.Match[str]) -> str:
        written = found[1].strip().replace("$isoTimestamp", "now")
        if _SERVER_VALUE.fullmatch(written):
            return "{{" + written + "}}"
        key = _KEY_BEFORE.search(found.string[max(found.start() - 80, 0) : found.start()])
        is_credential = names_a_credential(written) or written.lower() in _MORE_CREDENTIALS
        if is_credential or written in self._credentials or (key and names_a_credential(key[1])):
            name = snake_case(written, "secret")
            self.secrets[name] = self._stand_in(written)
            return "{{secrets." + name + "}}"
        if written not in self._given:
            self._given[written] = self._names.claim(name_parameter(written.removeprefix("$")))
            self.parameters[self._given[written]] = {"type": "string"}
        return "{{" + self._given[written] + "}}"
