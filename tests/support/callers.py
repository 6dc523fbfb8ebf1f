"""One way to make a call through every call route, in that route's own format."""

import asyncio
import json
import secrets

import httpx2

from tests.support.tenants import data

MODERN = "2026-07-28"
HANDSHAKE = "2025-06-18"


def new_id():
    return f"c_{secrets.token_hex(6)}"


def model_call(format, name, arguments, call_id):
    """`arguments` given as text go as they are."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    item = {"call_id": call_id, "name": name, "arguments": text}
    return {
        "openai": {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": text},
        },
        "openai-responses": {"type": "function_call", "id": "fc_1", "namespace": None, **item},
        "openai-realtime": {"type": "response.function_call_arguments.done", **item},
        "anthropic": {"type": "tool_use", "id": call_id, "name": name, "input": arguments},
        "gemini": {
            "functionCall": {"id": call_id, "name": name, "args": arguments},
            "thoughtSignature": "c2ln",
        },
        "gemini-live": {"id": call_id, "name": name, "args": arguments},
        "gemini-interactions": {
            "type": "function_call",
            "id": call_id,
            "name": name,
            "arguments": arguments,
        },
    }[format]


def told_in(format, result):
    """What a provider's result object tells the model."""
    if format in ("gemini", "gemini-live"):
        [told] = result.get("functionResponse", result)["response"].values()
        return told
    result = result.get("item", result)
    return json.loads(result.get("content") or result.get("output") or result["result"])


def rpc(api, path, version, method, params=None, *, capabilities=None, headers=None):
    params = dict(params or {})
    headers = {"MCP-Protocol-Version": version, **(headers or {})}
    if version == MODERN:
        headers |= {
            "Mcp-Method": method,
            **({"Mcp-Name": params["name"]} if "name" in params else {}),
        }
        params["_meta"] = {
            **params.get("_meta", {}),
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": capabilities or {},
        }
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return api.post(path, json=body, headers=headers)


def call_through(source, api, agent, name, arguments, conversation):
    """What the model is told."""
    route = f"/agents/{agent}"
    if source == "api":
        return api.invoke(agent, arguments, name, conversationId=conversation)["result"]
    if source in (MODERN, HANDSHAKE):
        params, headers = (
            {"name": name, "arguments": arguments},
            {"X-Conversation-Id": conversation},
        )
        reply = rpc(api, f"{route}/mcp", source, "tools/call", params, headers=headers)
        return json.loads(reply.json()["result"]["content"][0]["text"])
    if source == "vapi":
        calls = [model_call("openai", name, arguments, new_id())]
        message = {"type": "tool-calls", "call": {"id": conversation}, "toolCallList": calls}
        [result] = api.post(f"{route}/vapi", json={"message": message}).json()["results"]
        return json.loads(result.get("result") or result["error"])
    if source == "retell":
        body = {"name": name, "args": arguments, "call": {"call_id": conversation}}
        return api.post(f"{route}/retell", json=body).raise_for_status().json()
    calls = [model_call(source, name, arguments, new_id())]
    body = {"format": source, "calls": calls, "conversationId": conversation}
    [result] = data(api.post(f"{route}/tool-calls", json=body))
    return told_in(source, result)


def with_client(api, path, work, **options):
    """Runs `work` with the official client, over a real socket."""
    # It takes most of a second to import, which a worker that never uses it needn't pay.
    import mcp
    from mcp.client.streamable_http import streamable_http_client

    async def connect():
        headers = {"Authorization": f"Bearer {api.token}"}
        async with httpx2.AsyncClient(headers=headers, verify=False, timeout=60) as http:
            transport = streamable_http_client(f"{api.base_url}{path[1:]}", http_client=http)
            async with mcp.Client(transport, **options) as client:
                return await work(client)

    return asyncio.run(connect())


NO_VAPI = "Vapi's SDK pins an old pydantic: pip install --no-deps vapi-server-sdk"
