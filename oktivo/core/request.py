"""From a tool and a call's values to the request that it sends. Credentials are added later."""

from oktivo.core.bodies import JSON_TYPE, fill_tree, is_empty_body, parse_body, parse_tree
from oktivo.core.credential_detection import may_name_a_credential, names_a_credential
from oktivo.core.errors import Invalid, as_field_error
from oktivo.core.http import HEADER_NAME, NOT_IN_HEADERS, Header, Method, PreparedRequest
from oktivo.core.jsonvalue import JsonObject, dump_json
from oktivo.core.placeholders import ABSENT, Placeholder, Template, TemplateParser, Values
from oktivo.core.results import CallFailure, invalid_arguments
from oktivo.core.spec import ToolSpec
from oktivo.core.url_template import UrlTemplate

# These describe the connection or the framing, so only the sender may set them.
CONNECTION_HEADERS = frozenset(
    {"host", "content-length", "transfer-encoding", "connection", "keep-alive", "upgrade"}
    | {"te", "trailer", "expect", "proxy-connection", "accept-encoding"}
)


class FixedParams:
    """A tool's `fixedParams`, whose values may hold placeholders."""

    def __init__(self, spec: ToolSpec) -> None:
        self._send_null = spec.send_null
        self._trees: JsonObject = {}
        self.placeholders: dict[str, list[Placeholder]] = {}
        for name, value in spec.fixed_params.items():
            # Each sees only earlier fixed parameters, so `{"clinic": "{{clinic}}"}` reads the
            # variable.
            parser = TemplateParser(spec.parameters, self._trees, spec.parameter_schema)
            with as_field_error("fixedParams"):
                self._trees[name] = parse_tree(value, parser)
            self.placeholders[name] = parser.found

    def add_to(self, values: Values) -> Values:
        """The values with the fixed parameters filled in, and without the unwanted nulls."""
        fixed: JsonObject = {}
        if None in (arguments := values["argument"]).values():
            arguments = {k: v for k, v in arguments.items() if self._is_sent(k, v)}
        values = {**values, "argument": arguments, "fixed": fixed}
        for name, tree in self._trees.items():
            if self._is_sent(name, value := fill_tree(tree, values)):
                fixed[name] = value
        return values

    def trace(self, placeholders: list[Placeholder], names: set[str]) -> list[Placeholder]:
        """The placeholders, plus those that reach them or these names through fixed parameters."""
        traced = list(placeholders)
        reached = names | {p.path[0] for p in traced if p.source == "fixed"}
        for name, found in reversed(self.placeholders.items()):
            if name in reached:
                traced += found
                reached |= {p.path[0] for p in found if p.source == "fixed"}
        return traced

    def _is_sent(self, name: str, value: object) -> bool:
        return value is not ABSENT and (value is not None or name in self._send_null)


class RequestTemplate:
    """One tool's request, parsed. Raises `Invalid`, naming the field that can't be used."""

    def __init__(self, spec: ToolSpec) -> None:
        self._spec = spec = spec.addressed()
        self.fixed = FixedParams(spec)
        traits = spec.traits
        chooses_method = traits.has_endpoint and not traits.always_posts
        self.method: Method = spec.method if chooses_method else "POST"
        parser = TemplateParser(spec.parameters, spec.fixed_params, spec.parameter_schema)
        self._url = UrlTemplate(spec, parser)
        self.origin = self._url.origin
        in_url = list(parser.found)
        with as_field_error("headers"):
            self._headers = [
                _parse_header(row.key, row.value, parser) for row in spec.headers if row.enabled
            ]
        self._builds_multipart = traits.has_own_body and spec.body_type == "multipart"
        if traits.has_own_body:
            types = [r.value for r in spec.headers if r.enabled and r.key.lower() == "content-type"]
            with as_field_error("bodyTemplate"):
                self._fill_body = parse_body(spec, parser, "".join(types[:1]))
        in_fixed = [each for found in self.fixed.placeholders.values() for each in found]
        self.placeholders = tuple(dict.fromkeys(parser.found + in_fixed))
        self.filtered = [each for each in self.placeholders if each.filters]
        self._used = {p.path[0] for p in self.placeholders if p.source in ("argument", "fixed")}
        if traits.has_own_body:
            self._leftovers_in_url = spec.body_type == "none"
        else:
            self._used.clear()
            self._leftovers_in_url = self.method == "GET"
        self._keep_user_secrets_out_of(in_url)
        # A variable or saved value that is sent as a credential is treated as a secret.
        named = [
            placeholder
            for name, template in self._headers + self._url.query_templates
            if names_a_credential(name)
            for placeholder in template.placeholders
        ]
        fixed_keys = set(filter(names_a_credential, spec.fixed_params))
        self.sent_as_credentials = self.fixed.trace(named, fixed_keys)
        # Under a name such as X-Clinic-Key, only the value shows whether it is a credential.
        self.sent_as_keys = [
            (name, placeholder)
            for name, template in self._headers + self._url.query_templates
            if may_name_a_credential(name) and not names_a_credential(name)
            for placeholder in self.fixed.trace(list(template.placeholders), set())
            if placeholder.source in ("variable", "saved")
        ]

    @property
    def unsent_parameters(self) -> list[str]:
        spec = self._spec
        has_template = bool(spec.body_template.strip()) or spec.body_type == "raw"
        if not spec.traits.has_own_body or self._leftovers_in_url or not has_template:
            return []
        return [name for name in (*spec.parameters, *spec.fixed_params) if name not in self._used]

    def build(self, values: Values, call_id: str = "") -> PreparedRequest:
        """Raises `CallFailure` when a value is missing or can't go where it is placed."""
        values = self.fixed.add_to(values)
        inputs = {**values["argument"], **values["fixed"]}
        if self._used:
            inputs = {name: value for name, value in inputs.items() if name not in self._used}
        url = self._url.fill(values, inputs if self._leftovers_in_url else {})
        headers = [
            (name, text)
            for name, template in self._headers
            if (text := _fill_header(template, values)) is not None
        ]
        body, content_type = self._body(values, inputs, call_id)
        if self._spec.omit_empty_body and is_empty_body(body):
            body, headers = None, _without_content_type(headers)
        elif content_type:
            headers = _with_content_type(headers, content_type, self._builds_multipart)
        return PreparedRequest(self.method, url, tuple(headers), body)

    def _body(self, values: Values, inputs: JsonObject, call_id: str) -> tuple[bytes | None, str]:
        envelope = self._spec.traits.envelope
        if envelope is None:
            return self._fill_body(values, inputs)
        if self.method == "GET":
            return None, ""
        return dump_json(envelope(self._spec, values, inputs, call_id)), JSON_TYPE

    def _keep_user_secrets_out_of(self, in_url: list[Placeholder]) -> None:
        """A user's secrets may not go in a URL, which ends up in access logs and proxies."""
        leftovers = self._spec.fixed_params.keys() - self._used if self._leftovers_in_url else set()
        for placeholder in self.fixed.trace(in_url, leftovers):
            if placeholder.is_user_secret:
                fields = {"query": self._spec.query, "fixedParams": self._spec.fixed_params}
                field = next((k for k, v in fields.items() if placeholder.name in str(v)), "path")
                problem = f"{placeholder} is a secret, and can't go in the path or query"
                raise Invalid.about(field, f"{problem}: send it in a header or the body")


def with_headers(request: PreparedRequest, *added: Header) -> PreparedRequest:
    """The request with these headers in place of any of the same names."""
    names = {name.lower() for name, _ in added}
    kept = [header for header in request.headers if header[0].lower() not in names]
    return PreparedRequest(
        request.method, request.url, (*kept, *added), request.body, request.allowed_origins
    )


def _parse_header(name: str, value: str, parser: TemplateParser) -> tuple[str, Template]:
    if not HEADER_NAME.fullmatch(name):
        raise ValueError(f'"{name}" isn\'t a valid header name')
    if name.lower() in CONNECTION_HEADERS:
        raise ValueError(f"{name} is set by Oktivo: remove it")
    if NOT_IN_HEADERS.search(value.strip()):
        raise ValueError(f"The value of {name} holds a line break or a control character")
    return name, parser.parse(value.strip())


def _fill_header(template: Template, values: Values) -> str | None:
    for placeholder in template.placeholders:
        if NOT_IN_HEADERS.search(placeholder.text(values) or ""):
            problem = "goes in a header, and can't hold a line break or a control character"
            if placeholder.source == "argument":
                raise invalid_arguments({placeholder.name: problem})
            raise CallFailure("missing_value", f"{placeholder} {problem}")
    return template.fill(values)


def _without_content_type(headers: list[Header]) -> list[Header]:
    return [header for header in headers if header[0].lower() != "content-type"]


def _with_content_type(
    headers: list[Header], content_type: str, has_our_boundary: bool
) -> list[Header]:
    others = _without_content_type(headers)
    # The admin's own type stands, unless ours names the boundary that the body was built with.
    if len(others) < len(headers) and not has_our_boundary:
        return headers
    return [*others, ("Content-Type", content_type)]
