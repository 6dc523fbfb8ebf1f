"""The configuration document: its outline, and its form as a YAML file.

Its entries have the fields of the specs themselves, with names in the place of ids.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator

from oktivo.core.api_model import ApiModel
from oktivo.core.auth import SECRET_FIELDS
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.yaml_reader import Place, parse_yaml, read_plain

# Stands for a secret that the command reads from its environment.
ENVIRONMENT_NAME = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
AUTH_SECRETS = (*SECRET_FIELDS, "username", "password")
# Only double quotes keep these as they are.
_ODD_LINE_ENDS = re.compile("[\x85\u2028\u2029]")

NULL_AS_EMPTY = BeforeValidator(lambda items: () if items is None else items)
Entries = Annotated[tuple[JsonObject, ...], NULL_AS_EMPTY]


class ConfigDocument(ApiModel):
    """Each entry has the fields that its own route takes, with names in the place of ids."""

    customers: Entries = ()
    connections: Entries = ()
    mcp_servers: Entries = ()
    shared_tools: Entries = ()
    agents: Entries = ()


@dataclass(frozen=True, slots=True)
class ConfigFile:
    config: JsonObject
    lines: dict[str, int]

    def explain(self, message: str, errors: Mapping[str, list[str]]) -> list[str]:
        """A refusal's problems, each with the line of its field or of the nearest that holds it."""
        problems = []
        for path, [problem, *_] in errors.items():
            steps = path.split(".")
            holders = (".".join(steps[:end]) for end in range(len(steps), 0, -1))
            line = next((self.lines[each] for each in holders if each in self.lines), None)
            problems.append(f"{f'line {line}: ' if line else ''}{path}: {problem}")
        return problems or [message]

    def fill_secrets(self, environment: Mapping[str, str]) -> None:
        """Replaces each `${NAME}` that is in a secret's place. Raises `Invalid`."""
        for path, holder, key in _list_secret_places(self.config):
            if name := read_environment_name(holder[key]):
                if not environment.get(name):
                    raise Invalid.about(f"{path}.{key}", f"{name} isn't set in the environment")
                holder[key] = environment[name]


def read_environment_name(value: Json) -> str | None:
    found = ENVIRONMENT_NAME.fullmatch(value.strip()) if isinstance(value, str) else None
    return found[1] if found else None


def read_config(source: bytes | str) -> ConfigFile:
    """Raises `Invalid`, naming the line."""
    places: dict[Place, int] = {}
    config = parse_yaml(source, places)
    if not isinstance(config, dict):
        raise Invalid("This isn't a configuration: it needs sections such as sharedTools or agents")
    return ConfigFile(config, {".".join(map(str, place)): line for place, line in places.items()})


def write_config(config: JsonObject) -> str:
    """With a blank line before each section, and between entries of more than a few lines."""
    sections = []
    for name, entries in config.items():
        texts = [write_yaml({name: [entry]}).removeprefix(f"{name}:\n") for entry in entries]
        gap = "" if name == "customers" else "\n"
        sections.append(f"{name}:\n{gap.join(texts)}")
    return "\n".join(sections) or "{}\n"


def write_yaml(value: Json) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style: str | None
        # A block that ends in blank lines would swallow the gap that follows its entry.
        if _ODD_LINE_ENDS.search(text) or text.endswith("\n\n") or text.isspace():
            style = '"'
        elif "\n" in text:
            style = "|"
        else:
            style = None if isinstance(read_plain(text), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _list_secret_places(config: JsonObject) -> Iterator[tuple[str, JsonObject, str]]:
    agents = _list_entries(config, "agents")
    owners = [each for name in config if name != "agents" for each in _list_entries(config, name)]
    for path, agent in agents:
        owners += [(f"{path}.{inner}", tool) for inner, tool in _list_entries(agent, "tools")]
        if isinstance(variables := agent.get("variables"), dict):
            yield from ((f"{path}.variables", variables, name) for name in variables)
    for path, owner in owners:
        if isinstance(auth := owner.get("auth"), dict):
            yield from ((f"{path}.auth", auth, name) for name in AUTH_SECRETS if name in auth)
            if isinstance(named := auth.get("secrets"), dict):
                yield from ((f"{path}.auth.secrets", named, name) for name in named)


def _list_entries(holder: JsonObject, name: str) -> list[tuple[str, JsonObject]]:
    """What is malformed is left for the server to name."""
    entries = enumerate(holder[name] if isinstance(holder.get(name), list) else ())
    return [(f"{name}.{index}", entry) for index, entry in entries if isinstance(entry, dict)]
