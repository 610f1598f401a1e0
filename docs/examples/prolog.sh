#!/bin/sh
# Slurm's Prolog. It has no PATH or HOME, nobody reads its output, and any exit but 0 drains the node.
kernodeck=/opt/kernodeck/bin/kernodeck

say() { /usr/bin/logger --stderr --tag kernodeck --priority daemon.warning -- "$1"; }

check() {
    verdict=$("$kernodeck" health --convention slurm --python "$1" --quick --all-devices --timeout 20 --max-age 60)
    # A Python that cannot even start kernodeck exits with 1 too, but prints no verdict.
    if [ $? -eq 1 ] && [ -n "$verdict" ]; then
        /usr/bin/scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$verdict"
        exit 1
    fi
}

check /opt/env
case $verdict in
    quick_ok*) ;;
    "") say "the GPUs were not checked: $kernodeck did not start" ;;
    interpreter_*)
        say "$verdict"
        check "${kernodeck%/*}/python" # It has no PyTorch, but it reads the GPUs' own health.
        ;;
    *) say "$verdict" ;;
esac
exit 0
