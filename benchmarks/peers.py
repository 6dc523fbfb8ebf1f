"""FastMCP and MCP Toolbox, installed once in the user's cache and run with the same tools."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import yaml

from benchmarks.load import Product
from benchmarks.mcp_calls import mcp_request
from benchmarks.ports import free_port
from benchmarks.processes import PRODUCT_CORE, pinned, run_server
from benchmarks.work import DESCRIPTION, PARAMETERS, SCHEMA, TOOLS

FASTMCP_VERSION, TOOLBOX_VERSION = "4.2.12", "1.12.0"

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oktivo-benchmarks"


@contextmanager
def run_fastmcp(folder: Path, endpoint: str) -> Iterator[Product]:
    home = _install(
        f"fastmcp-{FASTMCP_VERSION}-{sys.implementation.cache_tag}",
        [sys.executable, "-m", "venv", "."],
        ["bin/pip", "install", "-q", f"fastmcp=={FASTMCP_VERSION}", "uvicorn[standard]", "httpx2"],
    )
    operation = {
        "description": DESCRIPTION,
        "requestBody": {"required": True, "content": {"application/json": {"schema": SCHEMA}}},
        "responses": {"200": {"description": "The slots"}},
    }
    paths = {path: {"post": {"operationId": name, **operation}} for name, path in TOOLS.items()}
    document = {"openapi": "3.1.0", "info": {"title": "Clinic", "version": "1"}, "paths": paths}
    env = os.environ | {
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "FASTMCP_TELEMETRY_MODE": "off",
        "FASTMCP_LOG_LEVEL": "ERROR",
    }
    port, script = free_port(), Path(__file__).with_name("fastmcp_server.py")
    command = pinned(
        PRODUCT_CORE, home / "bin/python", script, json.dumps(document), endpoint, port
    )
    with run_server(command, port, folder / "fastmcp.log", env) as pid:
        yield Product(pid, partial(mcp_request, f"http://127.0.0.1:{port}/mcp"))


@contextmanager
def run_toolbox(folder: Path, endpoint: str) -> Iterator[Product]:
    tools = [describe_tool(name, path, "clinic") for name, path in TOOLS.items()]
    with serve_toolbox(folder, [describe_source("clinic", endpoint), *tools]) as (pid, url):
        yield Product(pid, partial(mcp_request, f"{url}/mcp"))


@contextmanager
def serve_toolbox(
    folder: Path, documents: list[dict[str, object]], env: Mapping[str, str] | None = None
) -> Iterator[tuple[int, str]]:
    """Its process id and its URL."""
    home = _install(
        f"toolbox-{TOOLBOX_VERSION}",
        ["npm", "pack", "--silent", f"@toolbox-sdk/server-linux-x64@{TOOLBOX_VERSION}"],
        ["tar", "xzf", f"toolbox-sdk-server-linux-x64-{TOOLBOX_VERSION}.tgz"],
        ["chmod", "+x", "package/bin/toolbox"],
    )
    config = folder / "tools.yaml"
    config.write_text(yaml.safe_dump_all(documents))
    port = free_port()
    command = pinned(
        PRODUCT_CORE,
        *(home / "package/bin/toolbox", "--config", config, "-a", "127.0.0.1", "-p", port),
        *("--disable-version-check", "--disable-reload", "--log-level", "ERROR"),
    )
    with run_server(command, port, folder / "toolbox.log", env) as pid:
        yield pid, f"http://127.0.0.1:{port}"


def describe_source(name: str, endpoint: str) -> dict[str, object]:
    return {
        "kind": "source",
        "name": name,
        "type": "http",
        "baseUrl": endpoint,
        "timeout": "30s",
        "allowedIpRanges": ["127.0.0.1/32"],
    }


def describe_tool(tool: str, path: str, source: str) -> dict[str, object]:
    pairs = ", ".join(f'"{name}": {{{{json .{name}}}}}' for name in PARAMETERS)
    return {
        "kind": "tool",
        "name": tool,
        "type": "http",
        "source": source,
        "method": "POST",
        "path": path,
        "description": DESCRIPTION,
        "headers": {"Content-Type": "application/json"},
        "requestBody": f"{{ {pairs} }}",
        "bodyParams": [{"name": name, **schema} for name, schema in PARAMETERS.items()],
    }


def _install(name: str, *commands: list[str]) -> Path:
    home = _CACHE / name
    if not (home / "installed").exists():
        print(f"Installing {name} in {home}", file=sys.stderr)
        home.mkdir(parents=True, exist_ok=True)
        for command in commands:
            subprocess.run(command, cwd=home, stdout=sys.stderr, check=True)
        (home / "installed").touch()
    return home
