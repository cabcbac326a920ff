#!/bin/sh
# Slurm and MUNGE. The packages that would start a service are only unpacked.
set -eu
. tests/setup/lib
apt_install slurm-wlm-basic-plugins libreadline8

# A daemon ignores GRES unless it runs under its usual name, which only installing would give it.
unpack_slurm() {
    apt_unpack "$@"
    for daemon in slurmctld slurmd slurmstepd; do
        ln -s "$daemon-wlm" "usr/sbin/$daemon"
    done
}

once slurm unpack_slurm munge slurm-client slurmctld slurmd
