"""The GPU has no memory for the work."""

import re

from kernodeck._gpu.errors import Cuda
from kernodeck._gpu.log_patterns import NO_GPU_MEMORY
from kernodeck._model.facts import Gpu
from kernodeck._model.report import Finding
from kernodeck._rules.case import Case
from kernodeck._rules.cause import ANY_GPU, CAUSES, WORK_STAGES, Findings, Tier
from kernodeck._rules.devices.busy import held_by, is_idle
from kernodeck._text.phrases import pattern

OUT_OF_MEMORY = CAUSES["out_of_memory"]

ROOM_FOR_A_CONTEXT_MIB = 2048
_SIZE = r"([\d.]{1,9} (?:[kmg]ib|bytes))"
CAPACITY = pattern(
    ("total capacity", f"{_SIZE} total capacity"),
    ("has a total capac", f"total capacit?y of {_SIZE}"),
)
FREE_MEMORY = pattern(("out of memory", f"(?:;|which) {_SIZE} (?:is)? free"))
OWN_MEMORY = pattern(
    ("reserved in total", f"{_SIZE} reserved in total"),
    ("is allocated by pytorch", f"{_SIZE} is allocated by pytorch"),
)
OWN_RESERVE = pattern(("is reserved by pytorch but", f"{_SIZE} is reserved by pytorch but"))
OWN_IN_ALL = pattern(("this process has", f"this process has {_SIZE} memory in use"))
OTHER_WORDINGS = pattern(
    ("out of memory", r"out of memory\. tried to allocate"),
    ("allocation on device", r"allocation on device(?: \d would exceed|\s*$| this error means)"),
    "this error means you ran out of memory on your gpu",
    "cudnn_status_alloc_failed",
    "cudnn_status_internal_error_device_allocation_failed",
    "cusparse_status_alloc_failed",
    "cufft_alloc_failed",
    "hipErrorOutOfMemory",
    "hsa_status_error_out_of_resources",
    "_error_out_of_device_memory",
    "pi_error_out_of_resources",
    "ur_result_error_out_of_resources",
    "not enough memory, use lower resolution",
    "your gpu ran out of memory",
    "ran out of memory, skipping batch",
    "does not fit in gpu memory",
    "ErrorOutOfDeviceMemory",
    "CommandBufferCallbackErrorOutOfMemory",
    ("invalid buffer size", r"invalid buffer size: [\d.]{1,9} gi?b"),
    "not enough gpu video memory available",
    "cuda driver error: out of memory",
    "[hip]: out of memory",
    "cudaMalloc failed: out of memory",
    "cuda failure 2 'out of memory'",
    ("failed to cuda", r"failed to cuda (?:calloc|malloc)"),
    ("out of memory allocating", r"out of memory allocating [\d,]{1,20} bytes \(allocated so far"),
    "std::bad_alloc: out_of_memory",
    ("out of memory", r"error:? out of memory at line \d{1,5} in file"),
    ("cuda runtime (out of memory)", r"cuda runtime \(out of memory\)"),
    "oom when allocating tensor with shape",
    "resource_exhausted: out of memory",
)
# What to lower, in the programs that a log shows by their files or their own words.
SETTINGS_OF_PROGRAMS = (
    (
        pattern(("comfy", r"comfyui|comfy[\\/]"), "got an oom, unloading", "allocation on device"),
        "In ComfyUI, lower the resolution or the number of frames, use a tiled VAE decode, or "
        "start it with --lowvram.",
    ),
    (
        pattern("stable-diffusion-webui"),
        "In the web UI, lower the resolution, or start it with --medvram or --lowvram.",
    ),
    (
        pattern("/sglang/"),
        "In SGLang, lower --mem-fraction-static, --chunked-prefill-size or --max-running-requests.",
    ),
    (
        pattern("/vllm/", "(EngineCore"),
        "In vLLM, lower --gpu-memory-utilization, --max-model-len or --max-num-seqs, or spread the "
        "model over more GPUs with --tensor-parallel-size.",
    ),
    (
        pattern(("trainer.py", r"transformers[\\/]trainer\.py")),
        "With Trainer, lower per_device_train_batch_size or the sequence length, and set "
        "gradient_checkpointing=True.",
    ),
    (
        pattern(("diffusers", r"diffusers[\\/]pipelines")),
        "With diffusers, lower the resolution, or call enable_model_cpu_offload() on the pipeline.",
    ),
    (
        pattern("whisper", "cuda failed with error out of memory"),
        "With Whisper, choose a smaller model, or lower batch_size and set compute_type to int8.",
    ),
    (
        pattern("mps backend out of memory"),
        "On a Mac the GPU shares the system's memory, so close other programs too. "
        "PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.0 lifts the limit, but the Mac may then freeze.",
    ),
)
ALLOCATOR_ASSERT = pattern(
    ("internal assert failed", r"nvml_success == (?:r|DriverAPI).{0,200}CUDACachingAllocator"),
    "nvml_success == r internal assert failed",
)
NO_WORKSPACE = pattern(
    ("cublas_status_not_initialized", r"cublas_status_not_initialized when calling .?cublasCreate"),
    "unable to find a valid cudnn algorithm to run convolution",
    "cusolver_status_internal_error, when calling `cusolverDnCreate",
)
FAILED_KERNEL = pattern(("Assertion `", r"block: \[.{1,80}assertion `|assertion `.{0,20}index"))
SMALLER = "Use a smaller batch, a lower precision or a smaller model."


def _mib(size: str | None) -> float | None:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(\w)\w+", (size or "").lower())
    return float(found[1]) * 1024.0 ** ("bkmg".index(found[2]) - 2) if found else None


def _full(case: Case, gpu: Gpu | None) -> Finding:
    code, summary = OUT_OF_MEMORY, "The GPU refused even a tiny allocation"
    if gpu is None or gpu.free_mib is None:
        return code.finding(f"{summary} for lack of memory.{held_by(gpu)}")
    if gpu.free_mib < ROOM_FOR_A_CONTEXT_MIB:
        free = f"{gpu.free_mib} of {gpu.total_mib} MiB are free"
        return code.finding(f"{summary}: {free}.{held_by(gpu)}")
    return code.finding(
        f"{summary} for lack of memory, though {gpu.free_mib} MiB are free now.",
        "Check again. If it stays, look for a limit on this process's memory, such as ulimit -v.",
        confidence="likely",
        action="investigate" if is_idle(gpu) else None,
    )


@OUT_OF_MEMORY.rule(*WORK_STAGES, backends=ANY_GPU)
def out_of_memory(case: Case) -> Findings:
    if not (case.cuda_error(Cuda.OUT_OF_MEMORY) or case.text.has(NO_GPU_MEMORY + OTHER_WORDINGS)):
        return
    code, gpu = OUT_OF_MEMORY, case.managed_gpu
    if case.stage:
        yield _full(case, gpu)
        return
    total, free, own, reserve, in_all = (
        _mib(case.text.value(size))
        for size in (CAPACITY, FREE_MEMORY, OWN_MEMORY, OWN_RESERVE, OWN_IN_ALL)
    )
    own = in_all or (None if own is None else own + (reserve or 0))
    settings = _settings(case)
    if (total is None or own is None) and settings:
        yield code.finding(
            step=f"{SMALLER} {settings}",
            alternative="If another process holds the memory, end it or use another GPU.",
            action="change_setting",
        )
    elif total is None or own is None:
        yield code.finding(
            step="If nvidia-smi shows another process that holds the memory, end it or use "
            f"another GPU. Otherwise, {SMALLER.lower()}"
        )
    elif (others := total - own - (free or 0)) > max(total / 4, 1536):
        yield code.finding(
            f"Other processes hold about {others / 1024:.1f} GiB of the GPU's memory."
        )
    else:
        alternative = None
        if reserve and reserve > total / 10:
            alternative = (
                f"{reserve / 1024:.1f} GiB are reserved but unused. Set "
                "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to reduce this fragmentation."
            )
        yield code.finding(
            "The program itself filled the GPU's memory.",
            f"{SMALLER} {settings}".strip(),
            alternative=alternative,
            action="change_code",
        )


def _settings(case: Case) -> str:
    return next((step for marks, step in SETTINGS_OF_PROGRAMS if case.context.has(marks)), "")


@OUT_OF_MEMORY.rule(tier=Tier.WEAK)
def failure_that_hides_it(case: Case) -> Findings:
    """A program's large allocations make these likely. The check's tiny ones do not."""
    if case.stage or case.context.has(FAILED_KERNEL):
        return
    if case.text.has(ALLOCATOR_ASSERT):
        summary = (
            "The GPU probably ran out of memory. PyTorch then failed to ask NVML for the details, "
            "as happens on MIG slices, on Jetson and in some containers."
        )
    elif case.text.has(NO_WORKSPACE):
        summary = "A CUDA library could not get its working memory. The GPU is probably full."
    else:
        return
    yield OUT_OF_MEMORY.finding(
        summary,
        f"{SMALLER} {_settings(case)}".strip(),
        alternative="If memory is free, run `kernodeck` to check the driver and the libraries. An "
        "earlier error can look like this too, which CUDA_LAUNCH_BLOCKING=1 shows.",
        confidence="likely",
        action="change_setting",
    )
