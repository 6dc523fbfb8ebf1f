"""FastMCP and MCP Toolbox, installed once in the user's cache and run with the same tools."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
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
        f"fastmcp-{FASTMCP_VERSION}",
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
    home = _install(
        f"toolbox-{TOOLBOX_VERSION}",
        ["npm", "pack", "--silent", f"@toolbox-sdk/server-linux-x64@{TOOLBOX_VERSION}"],
        ["tar", "xzf", f"toolbox-sdk-server-linux-x64-{TOOLBOX_VERSION}.tgz"],
        ["chmod", "+x", "package/bin/toolbox"],
    )
    source = {
        "kind": "source",
        "name": "clinic",
        "type": "http",
        "baseUrl": endpoint,
        "timeout": "30s",
        "allowedIpRanges": ["127.0.0.1/32"],
    }
    config = folder / "tools.yaml"
    config.write_text(yaml.safe_dump_all([source, *map(_describe_for_toolbox, TOOLS)]))
    port = free_port()
    command = pinned(
        PRODUCT_CORE,
        *(home / "package/bin/toolbox", "--config", config, "-a", "127.0.0.1", "-p", port),
        *("--disable-version-check", "--disable-reload", "--log-level", "ERROR"),
    )
    with run_server(command, port, folder / "toolbox.log") as pid:
        yield Product(pid, partial(mcp_request, f"http://127.0.0.1:{port}/mcp"))


def _describe_for_toolbox(tool: str) -> dict[str, object]:
    pairs = ", ".join(f'"{name}": {{{{json .{name}}}}}' for name in PARAMETERS)
    return {
        "kind": "tool",
        "name": tool,
        "type": "http",
        "source": "clinic",
        "method": "POST",
        "path": TOOLS[tool],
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
