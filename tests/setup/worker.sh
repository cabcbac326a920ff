#!/bin/sh
# The real agent CLIs, and the Node that pi needs.
set -eu
. tests/setup/lib
npm_install agents node@22.24.0 @earendil-works/pi-coding-agent@1.11.0 @openai/codex@0.177.4 \
    @anthropic-ai/claude-code@2.1.358 opencode-ai@1.19.5 @google/gemini-cli@0.72.0
