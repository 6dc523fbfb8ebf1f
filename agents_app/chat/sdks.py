"""The providers' SDKs, set up with our address guard, no retries and no environment keys."""

from functools import lru_cache
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile
from pydantic_core import from_json

from agents_app.chat.compatible_servers import label_messages, repair_reply
from agents_app.chat.model_client import NO_KEY, Access
from oktivo.outbound.sender import Sender
from oktivo.outbound.transport import GuardedTransport

REPLY_SECONDS = 120

# The SDKs add headers from the environment, such as OPENAI_ORG_ID, so only these are let out.
_PROTOCOL_HEADERS = {"accept", "content-type", "anthropic-version", "anthropic-beta"}
# pydantic-ai's own strict form would make every optional parameter required.
_SCHEMAS_AS_GIVEN: ModelProfile = {"json_schema_transformer": None}


class _KeyedTransport(GuardedTransport):
    """Adds the credential last, so that no SDK ever holds it."""

    def __init__(self, sender: Sender, access: Access) -> None:
        super().__init__(sender, allowed_origins=access.origins, timeout=REPLY_SECONDS)
        self._access = access

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, query = request.url, self._access.query
        kept = [header for header in request.headers.items() if header[0] in _PROTOCOL_HEADERS]
        body, is_responses = await request.aread(), url.path.endswith("/responses")
        keyed = httpx2.Request(
            request.method,
            url.copy_merge_params(query) if query else url,
            headers=[*kept, *self._access.headers],
            content=label_messages(body) if is_responses else body,
        )
        response = await super().handle_async_request(keyed)
        if is_responses:
            return response
        as_stream = bool(from_json(keyed.content).get("stream"))
        return await repair_reply(self._access.provider, response, as_stream=as_stream)


@lru_cache(maxsize=128)
def open_model(sender: Sender, access: Access, name: str) -> Model:
    """Imports only the SDK that is asked for. That takes seconds, so call it on a thread."""
    transport = _KeyedTransport(sender, access)
    client = httpx2.AsyncClient(transport=transport, timeout=REPLY_SECONDS, trust_env=False)
    opener = {"openai": _open_openai, "anthropic": _open_anthropic, "gemini": _open_gemini}
    return opener[access.provider](client, access.url.rstrip("/"), name)


def speaks_responses(url: str) -> bool:
    """OpenAI's newer models refuse tools on Chat Completions. Other servers may have only that."""
    parts = urlsplit(url)
    return f".{parts.hostname}".endswith(".api.openai.com") or parts.path.endswith("/responses")


def _open_openai(client: httpx2.AsyncClient, url: str, name: str) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import (
        OpenAIChatModel,
        OpenAIResponsesModel,
        OpenAIResponsesModelSettings,
    )
    from pydantic_ai.providers.openai import OpenAIProvider

    base = url.removesuffix("/chat/completions").removesuffix("/responses")
    sdk = AsyncOpenAI(api_key=NO_KEY, base_url=base, http_client=client, max_retries=0)
    provider = OpenAIProvider(openai_client=sdk)
    if speaks_responses(url):
        # Unlike Chat Completions, this API keeps every conversation unless it is told not to.
        settings = OpenAIResponsesModelSettings(openai_store=False)
        return OpenAIResponsesModel(
            name, provider=provider, profile=_SCHEMAS_AS_GIVEN, settings=settings
        )
    return OpenAIChatModel(name, provider=provider, profile=_SCHEMAS_AS_GIVEN)


def _open_anthropic(client: httpx2.AsyncClient, url: str, name: str) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    url = url.removesuffix("/messages").removesuffix("/v1")
    # The SDK's default version of the API refuses a temperature.
    version = {"anthropic-version": "2023-06-01"}
    sdk = AsyncAnthropic(
        api_key=NO_KEY, base_url=url, http_client=client, max_retries=0, default_headers=version
    )
    return AnthropicModel(
        name,
        provider=AnthropicProvider(anthropic_client=sdk),
        profile=_SCHEMAS_AS_GIVEN,
        # Anthropic requires `max_tokens`.
        settings={"max_tokens": 8192},
    )


def _open_gemini(client: httpx2.AsyncClient, url: str, name: str) -> Model:
    from google.genai import Client
    from google.genai.types import HttpOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    options = HttpOptions(
        base_url=url.removesuffix("/v1beta"), api_version="v1beta", httpx_async_client=client
    )
    provider = GoogleProvider(client=Client(vertexai=False, api_key=NO_KEY, http_options=options))
    return GoogleModel(name, provider=provider, profile=_SCHEMAS_AS_GIVEN)
