import pytest

from tests.gpu.machine import PYTHON
from tests.support import check


@pytest.fixture(scope="session")
def healthy():
    report = check(PYTHON, timeout=120, host_check=True)
    if report.code in ("no_gpu", "torch_missing", "cpu_build", "container_no_gpu"):
        pytest.skip(f"{report.code}: {report.findings[0].summary}")
    return report


@pytest.fixture
def nvidia(healthy):
    if healthy.pytorch.backend != "cuda":
        pytest.skip("this needs an NVIDIA GPU")
    return healthy
