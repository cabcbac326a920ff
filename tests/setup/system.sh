#!/bin/sh
# What every part of the suite needs.
set -eu
. tests/setup/lib
apt_install bubblewrap git-lfs iproute2 jq procps util-linux
