"""A tool as `invoke` takes it: parsed once, with its credential, and tied to no row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from oktivo.connections.encryption import digest
from oktivo.connections.token_requests import client_credentials
from oktivo.core.arguments import ArgumentChecker
from oktivo.core.auth import NO_AUTH, SECRET_NEEDED, Auth, Credential
from oktivo.core.checks import placeholders_of
from oktivo.core.credential_detection import credentials_in_body
from oktivo.core.fingerprints import counted_fields
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.placeholders import Placeholder
from oktivo.core.read_back import ReadBackLine
from oktivo.core.redaction import Redactor
from oktivo.core.replies import ReplyShaper
from oktivo.core.request import RequestTemplate
from oktivo.core.results import ErrorCode
from oktivo.core.rules import RuleSet
from oktivo.core.sensitive import Sensitive
from oktivo.core.spec import ToolSpec


# Compared by identity: an edit or a passed test makes a new one.
@dataclass(frozen=True, eq=False)
class CompiledTool:
    spec: ToolSpec
    id: str = ""
    is_shared: bool = False
    credential: Credential | None = None
    # Where the agent has its local tools answered, if it does.
    callback_url: str = ""
    # Whether the calling customer's secret signs it, in place of the organization's.
    signs_as_customer: bool = False
    # Answers a tool that is built into Oktivo.
    built_in: Callable[[JsonObject], Json] | None = None
    # Why every call of it fails, if it can't be run at all.
    fault: tuple[ErrorCode, str] | None = None
    # The connection that fills its slot. `spec` then has the base URL that calls go to.
    bound_id: str | None = None

    def __post_init__(self) -> None:
        if self.spec.sends and self.auth.lacks_secret:
            object.__setattr__(self, "fault", ("integration_unavailable", SECRET_NEEDED))

    @property
    def is_absent(self) -> bool:
        return self.fault is not None and self.fault[0] == "tool_not_found"

    @cached_property
    def wire_spec(self) -> ToolSpec:
        """What is really sent: a local tool with a callback goes there as a function."""
        if self.spec.traits.has_endpoint:
            return self.spec
        wire = {"base_url": self.callback_url, "path": "", "query": (), "headers": ()}
        return self.spec.model_copy(
            update={**wire, "kind": "function" if self.callback_url else self.spec.kind}
        )

    @cached_property
    def checker(self) -> ArgumentChecker:
        return ArgumentChecker(self.spec)

    @cached_property
    def template(self) -> RequestTemplate | None:
        spec = self.wire_spec
        return RequestTemplate(spec) if spec.sends else None

    @cached_property
    def read_back(self) -> ReadBackLine | None:
        return ReadBackLine(self.spec) if self.spec.read_back else None

    @cached_property
    def may_use_speech(self) -> bool:
        """Judged by its text, so that a tool which is never called needn't be parsed."""
        text = self.spec.model_dump_json()
        return bool(self.spec.read_back) or '"x-type"' in text or "spoken" in text

    @cached_property
    def shaper(self) -> ReplyShaper:
        return ReplyShaper(self.wire_spec)

    @cached_property
    def rules(self) -> RuleSet:
        return RuleSet("requires", self.spec.requires, self.spec)

    @cached_property
    def judged(self) -> tuple[Placeholder, ...]:
        """The placeholders in its expressions."""
        return (*self.rules.placeholders, *self.shaper.placeholders)

    @cached_property
    def needs_bindings(self) -> bool:
        """Whether an expression or a limit needs the call's values, or to know the caller."""
        return bool(self.rules or self.shaper.needs_bindings or self.spec.max_calls_per_caller)

    @cached_property
    def auth(self) -> Auth:
        return (
            self.credential.auth if self.credential and self.spec.traits.has_endpoint else NO_AUTH
        )

    @cached_property
    def redactor(self) -> Redactor:
        auth = self.auth
        encoded = client_credentials(auth) if auth.client_secret else []
        typed = [value for _, value in credentials_in_body(self.spec)]
        return Redactor([*auth.secret_values(), *encoded, *typed])

    @cached_property
    def sensitive(self) -> Sensitive:
        return Sensitive(self.spec.sensitive_params, common=self.spec.auto_mask)

    @cached_property
    def renamed_sensitive(self) -> Sensitive:
        """The names that `responseFields` gives to sensitive keys."""
        return Sensitive(self.shaper.renamed(self.sensitive.covers))

    @cached_property
    def placeholders(self) -> tuple[Placeholder, ...]:
        return self.template.placeholders if self.template else placeholders_of(self.wire_spec)

    @cached_property
    def sources(self) -> frozenset[str]:
        said = self.read_back.placeholders if self.read_back else ()
        return frozenset(
            placeholder.source for placeholder in (*self.placeholders, *said, *self.judged)
        )

    @cached_property
    def vault_names(self) -> list[str]:
        return [p.path[1] for p in self.placeholders if p.source == "user" and p.path[0] == "creds"]

    @cached_property
    def reads_conversation(self) -> bool:
        shows_user = self.spec.traits.sends_user or self.spec.mock
        return (
            shows_user or self.needs_bindings or bool(self.sources & {"user", "variable", "saved"})
        )

    @cached_property
    def masks_values(self) -> bool:
        """Whether the request that is shown must be built apart from the one that is sent."""
        return bool(self.spec.sensitive_params) or any(p.is_secret for p in self.placeholders)

    @cached_property
    def is_write(self) -> bool:
        return self.template is not None and self.spec.effect != "read"

    @cached_property
    def runs_once(self) -> bool:
        """Whether repeats are suppressed. Reads, mocks and local tools always run."""
        return self.is_write and self.spec.traits.has_endpoint

    @cached_property
    def takes_claim(self) -> bool:
        return self.runs_once or self.spec.requires_confirmation or bool(self.spec.read_back)

    @cached_property
    def origin_key(self) -> str:
        return digest(self.template.origin if self.template and self.runs_once else "")

    @cached_property
    def fingerprint(self) -> str:
        bound = [self.bound_id] if self.bound_id else []
        return digest(self.id, counted_fields(self.wire_spec), self.auth.whole(), *bound)
