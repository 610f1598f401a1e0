"""Optional checks of what compiles code: `toolkit` and `compile`."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile

from probe_worker.checks.numerics import relative_error
from probe_worker.session import Session
from probe_worker.stages.compute import device_name

NVCC_LIMIT_S = 10
# torch's own words where torch.compile is not offered.
NOT_OFFERED = re.compile(
    r"not (yet )?supported (on|for) (Python|torch\.compile)|not yet supported on Windows"
    r"|too old to be supported by the triton"
)


def toolkit(session: Session) -> None:
    if not session.torch.version.cuda:
        session.skip("no_cuda_build")
        return
    # The order in which torch.utils.cpp_extension looks.
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    on_path = shutil.which("nvcc")
    if home:
        nvcc = shutil.which("nvcc", path=os.path.join(home, "bin"))
    else:
        nvcc = on_path or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if nvcc is None and not home:
        session.skip("no_toolkit")
        return
    session.calling("nvcc")
    session.measured(cuda_home_set=bool(home), nvcc=nvcc and _release(nvcc))
    if on_path and on_path != nvcc:
        session.measured(nvcc_on_path=_release(on_path))


def _release(nvcc: str) -> str | None:
    try:
        output = subprocess.check_output([nvcc, "--version"], timeout=NVCC_LIMIT_S)
    except (OSError, subprocess.SubprocessError):
        return None
    found = re.search(rb"release (\d+\.\d+)", output)
    return found.group(1).decode() if found else None


def compile_function(session: Session) -> None:
    torch, device = session.torch, device_name(session)
    if not hasattr(torch, "compile"):
        session.skip("no_compile")
        return
    if "1" in (os.environ.get("TORCHDYNAMO_DISABLE"), os.environ.get("TORCH_COMPILE_DISABLE")):
        session.skip("compile_disabled")
        return
    # An empty cache: a kernel built earlier would hide a missing compiler, and ours leaves none.
    with tempfile.TemporaryDirectory(prefix="kernodeck-", dir=session.job["folder"]) as cache:
        os.environ.update(
            TORCHINDUCTOR_CACHE_DIR=cache,
            TRITON_CACHE_DIR=cache,
            TORCHINDUCTOR_COMPILE_THREADS="1",
            TORCHDYNAMO_SUPPRESS_ERRORS="",
        )
        tempfile.tempdir = os.environ["TMPDIR"] = cache
        inputs = torch.arange(8, dtype=torch.float32, device="cpu")
        session.calling("torch.compile")
        try:
            found = torch.compile(lambda x: x * x + 1, fullgraph=True)(inputs.to(device))
        except Exception as error:
            if not NOT_OFFERED.search(str(error)):
                raise
            session.skip("no_compile")
            return
        session.measured(result_error=relative_error(found, (inputs * inputs + 1).double()))
