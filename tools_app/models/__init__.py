from tools_app.models.baseline import Baseline
from tools_app.models.claim import CallCount, CallerCall, Claim, Erasure
from tools_app.models.draft import Draft
from tools_app.models.mcp_server import McpServer
from tools_app.models.tool import Link, Revision, Tool
from tools_app.models.version import Version

__all__ = [
    "Baseline",
    "CallCount",
    "CallerCall",
    "Claim",
    "Draft",
    "Erasure",
    "Link",
    "McpServer",
    "Revision",
    "Tool",
    "Version",
]
