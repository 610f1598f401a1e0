#!/bin/sh
# Slurm's Prolog. It has no PATH or HOME, and any exit but 0 drains the node.
kernodeck=/opt/kernodeck/bin/kernodeck
[ -x "$kernodeck" ] || exit 0

if ! verdict=$("$kernodeck" health --convention slurm --python /opt/env --quick --all-devices --timeout 20 --max-age 60); then
    /usr/bin/scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$verdict"
    exit 1
fi
