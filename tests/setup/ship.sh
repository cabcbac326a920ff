#!/bin/sh
# A terminal to look through, a schema validator, and the readers of what the packages hold.
set -eu
. tests/setup/lib
apt_install binutils fish man-db python3-jsonschema tmux zsh
