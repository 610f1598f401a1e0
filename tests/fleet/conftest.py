import os

import pytest

from fixtures import clusters


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    if reason := clusters.lacking("sshd", "ssh"):
        pytest.skip(reason)
    with clusters.sshd(tmp_path_factory.mktemp("ssh")) as options:
        yield [f"--ssh-option={option}" for option in options]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    reason = clusters.lacking("slurmctld", "slurmd", "munged", "ip") or (
        os.geteuid() and "it needs root"
    )
    if reason:
        pytest.skip(reason)
    with clusters.slurm(tmp_path_factory.mktemp("slurm")) as enter:
        yield enter
