#!/bin/sh
# A queue with a server, to set beside flock.
set -eu
. tests/setup/lib
apt_install task-spooler
