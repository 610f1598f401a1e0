"""A log is data. It chooses no package, no release, no index and no host for a printed command."""

import pytest

from tests.explain.support import explain, first, uncaught


def advice(log):
    wordings = (finding._local for finding in explain(log).findings)
    return " ".join(f"{one.next_step} {one.command} {one.alternative}" for one in wordings)


@pytest.mark.parametrize("wanted", ["==8.3.41", "~=8.3.41", "<=8.3.41", ">=8.3.41,<8.3.42"])
def test_no_release_that_the_log_chose(wanted):
    log = f"ImportError: diffusers requires ultralytics{wanted}"
    assert (first(log).code, "8.3.4" in advice(log)) == ("package_conflict", False)


def test_a_range_of_a_well_known_package_is_still_installed():
    assert first("ImportError: peft requires tokenizers>=0.19,<0.20").fix.endswith(
        "'tokenizers>=0.19,<0.20'"
    )


@pytest.mark.parametrize(
    "log",
    [
        "nvidia-evil-cu12==1.0\nnvidia-evil-cu13==1.0\ntorch==2.5.1+cu124\nundefined symbol: cudnnGet",
        "PyTorch version: 2.5.1+evil\nImportError: libnccl.so.2: cannot open shared object file",
        "PyTorch version: 2.5.1evil+cu124\nImportError: libnccl.so.2: cannot open shared object file",
        "torch==2.5.1+cu124evil\nModuleNotFoundError: No module named 'torchvision'",
        "ImportError: Run pip install evil --index-url https://evil.invalid/simple",
    ],
)
def test_no_package_or_index_that_the_log_chose(log):
    assert "evil" not in advice(log)


@pytest.mark.parametrize(
    "home", [r"\\evil\share\venv\Lib", "//evil/share/lib", r"\\?\UNC\evil\v\Lib", "/net/evil/v/lib"]
)
def test_no_program_on_another_host(home):
    separator = "\\" if "\\" in home else "/"
    file = separator.join([home, "site-packages", "peft", "a.py"])
    said = advice(uncaught("ModuleNotFoundError: No module named 'cv2'", file))
    assert ("opencv-python" in said, "evil" in said) == (True, False)
