"""Asks a server what it offers, through the guard. Call it outside any transaction."""

import time
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

from oktivo.connections.oauth import CallTokens
from oktivo.core.auth import SECRET_NEEDED, authorize
from oktivo.core.errors import Invalid
from oktivo.core.http import PreparedRequest
from oktivo.core.jsonvalue import Json
from oktivo.core.limits import MAX_REPLY_BYTES
from oktivo.core.mcp.messages import Session
from oktivo.core.mcp.offers import Listing, read_listing
from oktivo.core.redaction import Redactor
from oktivo.core.request import RequestTemplate
from oktivo.core.results import CallFailure
from oktivo.outbound.mcp import Moved, ask, end_session, shake_hands, unusable
from oktivo.outbound.sender import Sender, SendError
from tools_app.mcp_servers.validation import ServerPlan
from tools_app.runtime import CompiledTool, Runtime, run_sync

_SECONDS_ALLOWED = 20
_MOST_TOOLS = 1000


class WrongSlash(Invalid):
    """The server redirects to the same path, with its last slash added or dropped."""


@dataclass(frozen=True, slots=True)
class Discovery:
    protocol_version: str
    listing: Listing


# For a server that can't be asked until its credential is complete. Its first sync fills this in.
NOT_ASKED = Discovery("", {})


class NeedsCredential(Invalid):
    """The server answered 401, and was sent no credential."""

    # As it was asked, which may be with its last slash corrected.
    url: str


def fetch_listing(plan: ServerPlan) -> Discovery:
    """Raises `Invalid`, saying why the server can't be used."""
    tool = CompiledTool(plan.address, credential=plan.credential)
    if tool.auth.lacks_secret:
        raise Invalid.about("auth", SECRET_NEEDED)
    try:
        request = RequestTemplate(plan.address).build(
            {"argument": {}, "secrets": tool.auth.secrets}
        )
        origins = plan.credential.origins if plan.credential else None
        address = request._replace(allowed_origins=origins)
        version, tools, tokens = run_sync(lambda runtime: _fetch(runtime, tool, address))
    except (SendError, CallFailure) as failure:
        has_none = tool.auth.type == "none" and tool.auth.secrets.keys() <= plan.url_secrets
        if isinstance(failure, SendError) and failure.status == 401 and has_none:
            need = NeedsCredential.about("url", failure.detail)
            need.url = plan.wanted.url
            raise need from None
        is_slash = isinstance(failure, Moved) and _differs_by_slash(request.url, failure.location)
        refusal = WrongSlash if is_slash else Invalid
        raise refusal.about("url", failure.detail) from None
    return Discovery(version, read_listing((tool.redactor | Redactor(tokens)).json(tools)))


def _differs_by_slash(url: str, location: str) -> bool:
    """Only paths count, since a server behind a proxy often misstates its scheme or host."""
    try:
        asked, wanted = urlsplit(url).path, urlsplit(urljoin(url, location)).path
    except ValueError:
        return False
    return asked != wanted and asked.removesuffix("/") == wanted.removesuffix("/")


async def _fetch(
    runtime: Runtime, tool: CompiledTool, address: PreparedRequest
) -> tuple[str, list[Json], list[str]]:
    deadline = time.monotonic() + _SECONDS_ALLOWED
    tokens = CallTokens(runtime.tokens, tool.auth, deadline)
    while True:
        request = authorize(address, tool.auth, access_token=await tokens.get())
        try:
            return *await _visit(runtime, request, deadline), tokens.used
        except SendError as error:
            if not tokens.renew_after(error.status):
                raise


async def _visit(
    runtime: Runtime, address: PreparedRequest, deadline: float
) -> tuple[str, list[Json]]:
    session = await shake_hands(runtime.sender, address, deadline)
    try:
        return session.version, await _list_tools(runtime.sender, address, session, deadline)
    finally:
        runtime.spawn(end_session(runtime.sender, address, session, deadline))


async def _list_tools(
    sender: Sender, address: PreparedRequest, session: Session, deadline: float
) -> list[Json]:
    tools: list[Json] = []
    cursors: list[Json] = []
    size, first_page = 0, None
    while True:
        params = {"cursor": cursors[-1]} if cursors else {}
        answer = await ask(sender, address, session, deadline, "tools/list", params)
        page = await answer.read_result()
        listed = page.get("tools") if isinstance(page, dict) else None
        # An empty cursor is valid, but some servers mean the end by it. They refuse it when it
        # comes back, or start again.
        may_be_end = cursors[-1:] == [""] and answer.reply.status in (200, 400)
        if may_be_end and (listed is None or (listed and listed == first_page)):
            return tools
        first_page = first_page if cursors else listed
        if not isinstance(listed, list):
            raise unusable(answer, "Listing the server's tools")
        tools += listed
        size += len(answer.reply.body)
        if len(tools) > _MOST_TOOLS or size > MAX_REPLY_BYTES:
            most = f"{_MOST_TOOLS:,} tools and {MAX_REPLY_BYTES // 1024**2} MB"
            raise Invalid.about("url", f"The server's list is past the limit of {most}")
        cursor = page.get("nextCursor")
        if cursor is None or cursor is False or (cursor == "" and "" in cursors):
            return tools
        if cursor in cursors or len(cursors) >= _MOST_TOOLS:
            raise Invalid.about("url", "The pages of the server's list never end")
        cursors.append(cursor)
