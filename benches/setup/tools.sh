#!/bin/sh
# The peers of the MCP server and of find.
set -eu
. tests/setup/lib
pip_install mcp-peers mcp-shell-server==1.1.14 cli-mcp-server==0.2.5 mcp==1.30.0
once fd cargo install --quiet --locked --root . fd-find@10.4.2
