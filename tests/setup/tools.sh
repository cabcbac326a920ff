#!/bin/sh
# The commands whose flags `run` guards, and the MCP clients that drive the server.
set -eu
. tests/setup/lib
apt_install jq ripgrep
npm_install mcp-node node@24.24.0 deno@2.9.6 @openai/codex@0.177.4 \
    @modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0 @modelcontextprotocol/inspector@2.19.0
pip_install mcp-python mcp==2.4.1
