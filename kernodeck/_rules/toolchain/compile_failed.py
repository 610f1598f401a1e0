"""A compiler ran and refused the code."""

import re

from kernodeck._model.text import private
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, OPTIONAL, Findings, Tier
from kernodeck._text.phrases import pattern

COMPILE_FAILED = CAUSES["compile_failed"]

_SOURCE = r"(?P<file>[\w.+-]{1,80}\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|hip|inl))"
_NAME = r"([A-Za-z][\w.-]{0,60})"
COMPILER_ERROR = pattern(
    *(
        (
            words,
            rf"(?<![\w.+-]){_SOURCE}[:(]\d{{1,6}}[\d:,)]{{0,8}}: (?:fatal )?error(?: C\d{{4}})? "
            rf"?: (?P<said>.{{1,160}})",
        )
        for words in (": error:", ": fatal error", ": error C")
    )
)
# Builds compile these small files to learn what the system has. Their errors are expected.
FEATURE_TESTS = re.compile(r"(?i)(?:test|conftest|flagcheck|src|Check\w+|\w*CompilerId)\.\w+")
PACKAGE = pattern(
    ("failed building", rf"failed building (?:wheel|editable) for {_NAME}"),
    ("failed to build `", rf"failed to build `{_NAME}"),
    ("could not build wheels for", rf"could not build wheels for {_NAME}"),
    ("failed to build installable wheels", rf"based projects \({_NAME}"),
    (
        "did not run successfully",
        rf"(?:building wheel|setup\.py install) for {_NAME} .{{0,30}}did not run",
    ),
    ("error building extension", rf"error building extension '{_NAME}"),
)
BUILD_FAILED = pattern(
    "ninja: build stopped",
    "ninja build failed",
    ("torch_extensions", r"torch_extensions\S{1,200}\.so: cannot open shared object"),
    "error compiling objects for extension",
    ("'ninja'", r"command '\['ninja'.{0,300}returned non-zero"),
    ("'cmake'", r"command '\['cmake'.{0,900}returned non-zero"),
    (
        "error: command '",
        r"error: command '[^']{0,200}(?:cc|\+\+|clang|cl\.exe|nvcc\.exe)' failed with exit",
    ),
    ("detected in the compilation of", r"errors? detected in the compilation of"),
)
# Published packages that people often have to compile. Another name may be a private project's.
WELL_KNOWN = frozenset(
    """apex auto-gptq autoawq av bitsandbytes causal-conv1d cpu-adam cupy deepspeed detectron2
    diff-gaussian-rasterization dlib fairseq flash-attn flashinfer-python fused-adam grpcio
    groundingdino gsplat horovod insightface llama-cpp-python llvmlite mamba-ssm minkowskiengine
    mmcv mmcv-full mpi4py natten numpy nvdiffrast onnx opencv-python pandas pillow pyarrow
    pycocotools pytorch3d pyworld pyyaml sageattention scikit-learn scipy sentencepiece simple-knn
    spacy tiktoken tinycudann tokenizers torch-cluster torch-scatter torch-sparse torchvision
    transformer-engine transformer-engine-torch triton vllm xformers""".split()  # noqa: SIM905
)
PREBUILT = (
    "Install a prebuilt wheel of {package} for your versions of Python, PyTorch and CUDA. If it "
    "has none, use versions for which it has one."
)
FROM_SOURCE = (
    "To compile it, match the CUDA toolkit (nvcc) and the C++ compiler to PyTorch, and pass "
    "--no-build-isolation to pip."
)


def _package(case: Case) -> str | None:
    name = case.context.value(PACKAGE)
    if name is None:
        return None
    return name if name.lower().replace("_", "-") in WELL_KNOWN else private(name, "PACKAGE")


@COMPILE_FAILED.rule(OPTIONAL, tier=Tier.WEAK)
def compiler_failed(case: Case) -> Findings:
    """The compiler's first error says more than the tools that report its exit status."""
    errors = sorted(case.context.find(COMPILER_ERROR), key=lambda found: found.line.number)
    first = next((e.match for e in errors if not FEATURE_TESTS.fullmatch(e.match["file"])), None)
    said_here = first is not None and case.text.has(COMPILER_ERROR)
    if not (said_here or case.text.has(PACKAGE) or case.text.has(BUILD_FAILED)):
        return
    package = _package(case)
    summary = f"Compiling {package or 'a package or kernel'} failed."
    step = PREBUILT.format(package=package or "the package")
    if first:
        said = private(f"{first['file']}: {first['said'].strip()}", "COMPILER_MESSAGE")
        summary += f" The compiler's first error is in {said}"
    else:
        step += " The build's first line with the word error gives the reason (pip install -v)."
    yield COMPILE_FAILED.finding(summary, step, alternative=FROM_SOURCE, confidence="likely")
