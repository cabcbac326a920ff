#!/bin/sh
# Slurm and MUNGE. The packages that would start a service are only unpacked.
set -eu
. tests/setup/lib
apt_install slurm-wlm-basic-plugins libreadline8

once slurm apt_unpack munge slurm-client slurmctld slurmd
