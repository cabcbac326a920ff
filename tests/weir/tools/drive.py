"""drive.py MODE SERVER...: prints what the official Python client gets from the server."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters, stdio_client


async def main(mode: str, command: str, *args: str) -> None:
    server = stdio_client(StdioServerParameters(command=command, args=list(args)))
    async with Client(server, mode=mode) as client:

        async def call(name: str, **arguments: str) -> tuple[bool, str]:
            result = await client.call_tool(name, arguments)
            return result.is_error, result.content[0].text.split("\n")[0]

        tools = [tool.name for tool in (await client.list_tools()).tools]
        calls = [await call("run", command="echo hi"), await call("run", command="ls"), await call("find", path="home")]
        print(json.dumps({"revision": client.protocol_version, "tools": tools, "calls": calls}))


asyncio.run(main(*sys.argv[1:]))
