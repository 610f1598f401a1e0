"""A package other than PyTorch cannot load a library or program that it needs from the system.

A library that fails to load belongs to the package whose frame loaded it.
"""

import re

from kernodeck import _knowledge
from kernodeck._gpu.log_patterns import MISSING_LIBRARY
from kernodeck._model.report import Finding
from kernodeck._model.text import private, public
from kernodeck._packages import packages
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings, Tier
from kernodeck._rules.importing.libraries import SYSTEM_LIBRARY, WHEEL_LIBRARY
from kernodeck._rules.packages.extension import (
    EXTENSION_MISMATCH,
    WITH_OWN_KERNELS,
    loader_of,
    mismatched,
)
from kernodeck._rules.wording import sentence
from kernodeck._text.phrases import pattern, pattern_of

SYSTEM_LIBRARY_MISSING = CAUSES["system_library_missing"]
PROVIDED_BY: dict[str, str] = _knowledge.read("libraries.toml")["debian_package"]
OTHER_RUNTIMES = _knowledge.read("libraries.toml")["other_runtimes"]
OF_THE_DRIVER = ("libcuda.so", "libnvidia-ml")
_CUDA = (
    r"cudart|cublas(?:Lt)?|cudnn(?:_[a-z_]{1,20}?)?|cufft|curand|cusolver|cusparse|nvrtc|nvinfer|"
    r"npp[a-z]{1,4}|nvJitLink|nccl"
)
CUDA_LIBRARY = re.compile(rf"(?:lib)?({_CUDA})(?:64_(\d+)\.dll|\.so(?:\.(\d+))?[.\d]*)")
PUBLIC_LIBRARY = re.compile(
    r"lib(?:cudss|cudla|cutensor|nvdla_compiler|nvinfer(?:_plugin)?|nvcuvid|nvjpeg|ze_loader|tiff|jpeg|png16|ffi"
    r"|ssl|crypto|tinfo|python3[.\d]*m?)\.so[.\d]*"
)
OF_ROCM = re.compile(
    r"lib(?:roctx64|roctracer64|rocm_smi64|rocm-core|rocprofiler-(?:register|sdk)|hsa-runtime64|MIOpen"
    r"|rccl|hip(?:blaslt|fft|rand|rtc|solver|sparse|sparselt)|roc(?:fft|rand|solver|sparse))"
)
TORCH_LIBRARY = re.compile(
    r"lib(?:torch|c10)(?:_[a-z_]{1,12})?\.so|lib(?:amdhip64|hipblas)\.so[.\d]*"
)
USES_TORCH = re.compile("torch|attn|attention|xformers|triton|nunchaku|llama|mmcv|detectron|vllm")
_FILE = r"([\w+.-]{3,60}?(?:\.dll|\.so[.\d]{0,12}(?<!\.)))"
NOT_LOADED_BY_CTRANSLATE2 = pattern(
    ("Unable to load any of {", rf"any of \{{{_FILE}"),
    ("Please make sure it is in your library path", rf"could not (?:locate|load library) {_FILE}"),
    ("Could not load library cudnn", rf"load library {_FILE}"),
    ("is not found or cannot be loaded", rf"Library {_FILE} is not found"),
    ("Could not load library libcudnn", rf"load library {_FILE}\. Error"),
)
RAISED_FOR_IT = pattern(
    ("cannot open shared object file", r"error\b.{0,400}cannot open shared object")
)
DLL_FAILED = pattern_of(_knowledge.read("wordings.toml")["dll_failed"]["says"])
DLL_LOAD_FAILED = pattern("DLL load failed:")
NO_PROCEDURE = pattern("The specified procedure could not be found")
OF_ANOTHER_VERSION = pattern("undefined symbol")
ONNX_PROVIDER = pattern("onnxruntime_providers_")


@SYSTEM_LIBRARY_MISSING.rule(OPTIONAL, supersedes=("library_missing",))
def not_loaded(case: Case) -> Findings:
    raised = case.has_exception or case.text.has(RAISED_FOR_IT)
    name = case.text.value(MISSING_LIBRARY) if raised else None
    loader = loader_of(case)
    if name is None or name.startswith(OF_THE_DRIVER) or case.text.has(ONNX_PROVIDER):
        return
    of_a_wheel = any(one.fullmatch(name) for one in (WHEEL_LIBRARY, CUDA_LIBRARY, TORCH_LIBRARY))
    is_torchs = loader == "torch" and SYSTEM_LIBRARY.fullmatch(name)
    if is_torchs or (of_a_wheel and loader in ("torch", None)):
        return  # PyTorch's own libraries have their own cause.
    if CUDA_LIBRARY.fullmatch(name) and loader in OTHER_RUNTIMES:
        yield _for_another_runtime(case, loader, name)
    elif CUDA_LIBRARY.fullmatch(name) or TORCH_LIBRARY.fullmatch(name):
        how = f"needs {name}, and so was built for another CUDA or PyTorch than"
        yield mismatched(case, loader, how)
    else:
        yield _of_the_system(case, loader, name)


def _of_the_system(case: Case, loader: str | None, name: str) -> Finding:
    stem = name.partition(".so")[0]
    provider = PROVIDED_BY.get(stem)
    is_public = provider or PUBLIC_LIBRARY.fullmatch(name) or OF_ROCM.fullmatch(stem)
    library = public(name) if is_public else private(name, "a system library")
    who = packages.shown(loader) if loader else "a package"
    summary = sentence(f"{who} needs {library}, which is not installed.")
    if OF_ROCM.fullmatch(stem):
        step = "Install the whole ROCm release that it was built for, and put its lib on LD_LIBRARY_PATH."
        return SYSTEM_LIBRARY_MISSING.finding(summary, step)
    step = "Install the system package that provides it, or put its folder on LD_LIBRARY_PATH."
    if provider:
        step = f"Install the system package that provides it (Debian and Ubuntu: {provider})."
    headless = "Or replace opencv-python with opencv-python-headless, which needs no display."
    is_opencv = loader == "cv2" or (loader is None and stem == "libGL")
    return SYSTEM_LIBRARY_MISSING.finding(
        summary, step, alternative=headless if is_opencv else None
    )


def _for_another_runtime(case: Case, loader: str | None, name: str) -> Finding:
    found = CUDA_LIBRARY.fullmatch(name)
    assert found
    major = found[2] or found[3] or ""
    wanted = f"cuDNN {major}" if found[1].startswith("cudnn") else f"CUDA {major}"
    if not found[1].startswith(("cudnn", "cudart", "cublas", "nvrtc")):
        wanted = "the CUDA release that it was built for"  # This library's number is not CUDA's.
    path = "PATH" if name.endswith(".dll") else "LD_LIBRARY_PATH"
    who = loader or "A runtime other than PyTorch, such as CTranslate2,"
    return SYSTEM_LIBRARY_MISSING.finding(
        f"{who} needs {name}, and does not find it. It does not use PyTorch's copy.",
        f"Install the libraries of {wanted.strip()} and put their folder on {path}.",
        alternative=f"Or install a release of {loader or 'ctranslate2'} that was built for the "
        "CUDA and cuDNN that you have.",
    )


@SYSTEM_LIBRARY_MISSING.rule(OPTIONAL, supersedes=("library_missing", "wsl_setup"))
def not_loaded_by_another_runtime(case: Case) -> Findings:
    name = case.text.value(NOT_LOADED_BY_CTRANSLATE2)
    if name is None or not CUDA_LIBRARY.fullmatch(name) or loader_of(case) == "torch":
        return
    if case.text.has(OF_ANOTHER_VERSION):
        return
    if not any(library.startswith("libcuda.so") for library in case.text.values(MISSING_LIBRARY)):
        yield _for_another_runtime(case, None, name)


@EXTENSION_MISMATCH.rule(OPTIONAL, tier=Tier.CIRCUMSTANTIAL, supersedes=("windows_dll_missing",))
def dll_not_loaded(case: Case) -> Findings:
    if not case.text.has(DLL_FAILED) or case.text.has(ONNX_PROVIDER):
        return
    module = case.text.value(DLL_FAILED) or ""
    loader = loader_of(case) or packages.module_named(
        re.sub(r"^lib|_(2_cuda|pybind11_state|ext|cuda|kernels)$", "", module)
    )
    if loader is None and module == "_C" and case.text.has(NO_PROCEDURE):
        # torch has a module of that name too, but its extensions fail in this way far more often.
        how = "lacks a function, and so was probably built for another PyTorch than"
        yield mismatched(case, None, how)
        return
    is_unnamed = not module and case.text.has(DLL_LOAD_FAILED)
    if loader == "torch" or (loader is None and module in ("", "_C") and not is_unnamed):
        return
    if loader is None:
        name = private(module, "A compiled module") if module else "A compiled module"
        yield SYSTEM_LIBRARY_MISSING.finding(
            f"{name} cannot load a DLL that it needs.",
            "Install the newest Microsoft Visual C++ Redistributable. If the module uses the GPU, "
            "install the CUDA release that it was built for, or a build of it for yours.",
            confidence="likely",
        )
    elif loader in WITH_OWN_KERNELS or USES_TORCH.search(loader + module):
        how = "cannot load its DLL, and so was probably built for another PyTorch or CUDA than"
        yield mismatched(case, loader, how)
    else:
        name = packages.shown(loader)
        yield SYSTEM_LIBRARY_MISSING.finding(
            sentence(f"{name} cannot load a DLL that it needs."),
            "Install the newest Microsoft Visual C++ Redistributable. If it stays, reinstall "
            f"{name} in a version that fits this Python.",
            confidence="likely",
        )
