"""The MCP server that `keelmark mcp` runs, so that an agent can look after its own work.

A tool is a method whose docstring is what the agent reads, and whose result is a dataclass. `server`
lists the tools, and `results` turns a result into JSON with a schema, cut to a size that a model can take.
"""
