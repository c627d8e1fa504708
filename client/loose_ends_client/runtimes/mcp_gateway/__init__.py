"""`loose-ends-mcp`: a gateway that guards the tools of any MCP server.

A message comes in at `listening_stdio` or `listening_http`, and a `Relay` passes it along a `Link` to the
server. `Gateway` takes out the calls that write, `Repeats` tells which are new, and `McpRuns` sends those
through the adapters' gate.
"""
