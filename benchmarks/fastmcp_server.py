"""FastMCP in its fastest form. This runs in FastMCP's own environment, not in ours."""

import json
import sys

import httpx2
import uvicorn
from fastmcp import FastMCP

if __name__ == "__main__":
    document, endpoint, port = sys.argv[1:]
    limits = httpx2.Limits(max_connections=1000, max_keepalive_connections=1000)
    client = httpx2.AsyncClient(base_url=endpoint, limits=limits, timeout=30, trust_env=False)
    server = FastMCP.from_openapi(json.loads(document), client=client)
    uvicorn.run(
        server.http_app(stateless_http=True, json_response=True),
        host="127.0.0.1",
        port=int(port),
        loop="uvloop",
        http="httptools",
        log_level="error",
        access_log=False,
    )
