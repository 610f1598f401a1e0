"""The interpreter itself, and the settings it was started with."""

from __future__ import annotations

import os
import sys

from probe_worker.session import Session, or_none

VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
    "HSA_OVERRIDE_GFX_VERSION",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_HIP_ALLOC_CONF",
    "CUDA_LAUNCH_BLOCKING",
    "BNB_CUDA_VERSION",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTHONPATH",
    "PYTHONHOME",
    "SLURM_JOB_ID",
    "KUBERNETES_SERVICE_HOST",
)


# Of torch, and of the libraries that it loads.
PREFIXES = (
    *("TORCH", "PYTORCH_", "ATEN_", "C10_", "KINETO_", "TRITON_", "NPY_", "LD_PRELOAD"),
    *("CUDA_", "CUBLAS", "CUDNN_", "NVIDIA_TF32", "NCCL_", "GLOO_"),
    *("HIP_", "HSA_", "ROCM_", "MIOPEN_", "ZE_", "SYCL_", "ONEAPI_"),
    *("OMP_", "GOMP_", "KMP_", "MKL_", "DNNL_", "ONEDNN_", "OPENBLAS_"),
)
SECRETS = ("TOKEN", "SECRET", "PASSW", "_KEY")


def is_read_by_torch(name: str) -> bool:
    return name.startswith(PREFIXES) and not any(word in name for word in SECRETS)


def describe(session: Session) -> None:
    if sys.platform == "win32":
        system, node = "Windows", os.environ.get("COMPUTERNAME")
        machine = "ARM64" if "(ARM64)" in sys.version else "AMD64"
        glibc = None
    else:
        system, node, _, _, machine = os.uname()
        glibc = or_none(lambda: str(os.confstr("CS_GNU_LIBC_VERSION")).split()[1])
    site = sys.modules.get("site")
    session.facts(
        "python",
        version="{}.{}.{}".format(*sys.version_info),
        system=system,
        machine=machine,
        glibc=glibc,
        # PyTorch's wheels are for 64-bit CPython, and only some for its free-threaded builds.
        standard=sys.implementation.name == "cpython"
        and sys.maxsize > 2**32
        and "free-threading" not in sys.version,
        executable=sys.executable,
        prefix=sys.prefix,
        cwd=or_none(os.getcwd),
        node=node,
        user=os.environ.get("USER") or os.environ.get("LOGNAME"),
        user_site=site.USER_SITE if site and site.ENABLE_USER_SITE else None,
        variables={
            name: value
            for name, value in os.environ.items()
            if name in VARIABLES or is_read_by_torch(name)
        },
    )
    session.facts("limits", **(or_none(_limits) or {}))


def _limits() -> dict[str, int | None]:
    if sys.platform == "win32":
        return {}
    import resource

    def soft(kind: int, unit: int = 1) -> int | None:
        value = resource.getrlimit(kind)[0]
        return None if value == resource.RLIM_INFINITY else value // unit

    return {
        "address_space_mib": soft(resource.RLIMIT_AS, 1 << 20),
        "data_mib": soft(resource.RLIMIT_DATA, 1 << 20),
        "processes": soft(resource.RLIMIT_NPROC),
        "open_files": soft(resource.RLIMIT_NOFILE),
    }
