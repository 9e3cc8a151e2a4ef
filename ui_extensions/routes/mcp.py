from asyncio import to_thread
from importlib import import_module

from fastapi import APIRouter, Response

from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.dependencies import App, CallersRights, Wait

mcp_router = APIRouter(tags=["MCP"], route_class=JsonRoute)

# Clients commonly give up on a call after 30 or 60 seconds, and would then never learn the run's id.
MCP_WAIT_SECONDS = 25


# Each tool then needs the same capability as the equivalent route.
@mcp_router.post("/mcp")
@allow("read", "runs", "workflows")
async def serve_mcp(app: App, rights: CallersRights, wait: Wait = MCP_WAIT_SECONDS) -> Response:
    """The Model Context Protocol, over streamable HTTP."""
    # The SDK is slow to import, and most servers never need it.
    mcp_server = await to_thread(import_module, "ui_extensions.mcp_server")
    reply: Response = mcp_server.McpReply(app, rights, wait)
    return reply
