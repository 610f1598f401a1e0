"""Every code, declared once. `kernodeck explain CODE` and docs/codes.md are made from this."""

from dataclasses import dataclass

from kernodeck._model.report import Confidence, Finding, Severity, Wording
from kernodeck._model.text import local, shareable

CATALOGUE: dict[str, "Code"] = {}
EXIT_MEANINGS = {
    0: "Passed, or a remark beside the verdict",
    1: "kernodeck's own failure",
    3: "The interpreter",
    4: "PyTorch does not import",
    5: "No usable GPU",
    6: "The computation failed",
    7: "A hang",
    8: "A crash",
    9: "An optional check or your program failed",
    130: "Interrupted",
}


@dataclass(frozen=True)
class Code:
    name: str
    exit_code: int
    layer: str
    action: str
    meaning: str
    remedy: str

    def __post_init__(self) -> None:
        CATALOGUE[self.name] = self

    def finding(
        self,
        summary: str | None = None,
        step: str | None = None,
        command: str | None = None,
        *,
        alternative: str | None = None,
        confidence: Confidence = "confirmed",
        severity: Severity | None = None,
        action: str | None = None,
    ) -> Finding:
        """The texts may hold `private` spans. Left out, the declared wording serves."""
        summary, step = summary or self.meaning, step or self.remedy
        return Finding(
            code=self.name,
            severity=severity or ("error" if self.exit_code else "warning"),
            layer=self.layer,
            confidence=confidence,
            action=action or self.action,
            summary=shareable(summary),
            fix=shareable(command or step),
            next_step=shareable(step),
            alternative=alternative and shareable(alternative),
            _local=Wording(
                local(summary),
                local(step),
                command and local(command),
                alternative and local(alternative),
            ),
        )


# fmt: off
OK = Code("ok", 0, "computation", "none",
    "A product, a loss and both gradients were computed on the GPU and verified.",
    "Nothing needs to change.")
CPU_OK = Code("cpu_ok", 0, "computation", "none",
    "The computation was verified on the CPU. That says nothing about any GPU.",
    "Leave out --device cpu to check a GPU.")
QUICK_OK = Code("quick_ok", 0, "driver", "none",
    "A quick check found no fault. PyTorch was not imported and nothing was computed.",
    "Leave out --quick to verify a computation.")
PROGRAM_OK = Code("program_ok", 0, "program", "none",
    "The program exited 0, and nothing was seen to be wrong.",
    "Nothing needs to change.")
MEMORY_GROWTH = Code("memory_growth", 0, "program", "change_code",
    "Memory grew from step to step, so a long run will run out.",
    "Find the tensors that each step keeps. Store .item() or .detach().cpu(), or write them out.")
PARAMETERS_NOT_UPDATED = Code("parameters_not_updated", 0, "program", "change_code",
    "Training does not change the parameters.",
    "See that the optimizer has this model's parameters and a rate above 0, and that zero_grad() "
    "does not come between backward() and step().")
INFERENCE_IN_TRAINING_MODE = Code("inference_in_training_mode", 0, "program", "change_code",
    "The model only infers, but in training mode, where dropout and batch norm change its results.",
    "Call model.eval() first.")
INFERENCE_WITH_GRADIENTS = Code("inference_with_gradients", 0, "program", "change_code",
    "The model only infers, but with gradients on, which costs memory and time.",
    "Run it inside `with torch.inference_mode():`.")
NUMPY_ABI = Code("numpy_abi", 0, "import", "reinstall_package",
    "PyTorch was built against NumPy 1 and NumPy 2 is installed, so .numpy() and from_numpy() "
    "fail.",
    "Install NumPy 1, or PyTorch 2.3 or later.")
TORCH_IN_OTHER_ENV = Code("torch_in_other_env", 0, "interpreter", "change_interpreter",
    "Another environment has a suitable PyTorch, so the wrong interpreter may be running.",
    "Run your program, or your notebook's kernel, with that environment's Python.")
NO_MATCHING_WHEEL = Code("no_matching_wheel", 0, "package", "change_interpreter",
    "No published PyTorch build fits this Python, platform, driver and GPU together.",
    "Change the part that the finding names.")
DEVICE_ORDER = Code("device_order", 0, "devices", "change_setting",
    "CUDA numbers the GPUs fastest first and nvidia-smi by their slot, so one index can mean two "
    "cards.",
    "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or choose GPUs by UUID.")
TOOLKIT_MISMATCH = Code("toolkit_mismatch", 0, "toolkit", "change_setting",
    "nvcc is from another major CUDA release than PyTorch. That matters only for compiling "
    "extensions.",
    "To compile extensions, point CUDA_HOME at a toolkit of PyTorch's major CUDA version.")

INTERNAL_ERROR = Code("internal_error", 1, "kernodeck", "report_bug",
    "kernodeck could not do its job. This says nothing about the target.",
    "Report it to kernodeck, with the output of the same command with --json --details.")
OUTPUT_FAILED = Code("output_failed", 1, "kernodeck", "change_setting",
    "The report could not be written. Nothing was overwritten.",
    "Run the check again with a new file name, on a disk with free space.")
NOT_CHECKED = Code("not_checked", 1, "interpreter", "change_setting",
    "An environment or kernel was found but not run, so nothing is known about it.",
    "If you trust it, name its interpreter with --python.")
INTERRUPTED = Code("interrupted", 130, "kernodeck", "none",
    "The check was interrupted before it reached a verdict.",
    "Run it again.")

INTERPRETER_NOT_FOUND = Code("interpreter_not_found", 3, "interpreter", "change_interpreter",
    "There is no interpreter at that path or under that name.",
    "Give --python an interpreter's path, an environment's folder or a name on PATH.")
INTERPRETER_BROKEN = Code("interpreter_broken", 3, "interpreter", "change_interpreter",
    "The program exists but does not run as Python.",
    "Give --python a working interpreter, or create the environment again.")
INTERPRETER_UNSUPPORTED = Code("interpreter_unsupported", 3, "interpreter", "change_interpreter",
    "The interpreter is older than Python 3.7.",
    "Use a newer Python: kernodeck checks 3.7 and later, and current PyTorch needs 3.11.")
ROSETTA_PYTHON = Code("rosetta_python", 3, "interpreter", "change_interpreter",
    "An Intel build of Python runs under Rosetta on Apple silicon, where it gets old or limited "
    "PyTorch builds.",
    "Install an arm64 Python (with conda, an arm64 Miniforge) and create the environment again.")
NODE_UNREACHABLE = Code("node_unreachable", 3, "interpreter", "configure_host",
    "The machine could not be reached, so nothing on it was checked.",
    "Make sure that ssh logs in there without asking anything.")

TORCH_MISSING = Code("torch_missing", 4, "package", "install_package",
    "PyTorch is not installed for this interpreter.",
    "Install it there, or use the interpreter that has it.")
TORCH_SHADOWED = Code("torch_shadowed", 4, "package", "change_code",
    "A file or folder named torch is imported in place of PyTorch.",
    "Rename it, or run from another folder.")
STDLIB_SHADOWED = Code("stdlib_shadowed", 4, "import", "change_code",
    "A file of yours has the name of a standard module that PyTorch imports.",
    "Rename the file.")
LIBRARY_SHADOWED = Code("library_shadowed", 4, "import", "change_setting",
    "Another copy of a library is loaded in place of the one that PyTorch was installed with.",
    "Take the folder with that copy off LD_LIBRARY_PATH or PYTHONPATH.")
LIBRARY_MISSING = Code("library_missing", 4, "import", "reinstall_package",
    "A library that PyTorch needs is not installed.",
    "Reinstall PyTorch with its dependencies.")
MIXED_NVIDIA_WHEELS = Code("mixed_nvidia_wheels", 4, "import", "reinstall_package",
    "NVIDIA wheels for different PyTorch builds are mixed in one environment. Wheels for two CUDA "
    "releases can overwrite each other's files.",
    "Reinstall the NVIDIA wheels that this PyTorch asks for.")
MKL_MISMATCH = Code("mkl_mismatch", 4, "import", "reinstall_package",
    "MKL 2024.1 and later lack a symbol that this conda build of PyTorch needs.",
    "Install MKL 2024.0.")
SYSTEM_LIBRARY_TOO_OLD = Code("system_library_too_old", 4, "import", "configure_host",
    "The C or C++ runtime that gets loaded is older than this PyTorch needs.",
    "Use a newer libstdc++. For glibc, use a newer system or container image.")
EXECUTABLE_STACK = Code("executable_stack", 4, "import", "reinstall_package",
    "A PyTorch library asks for an executable stack, which glibc 2.41 and later refuse.",
    "Update PyTorch to a newer build.")
CPU_UNSUPPORTED = Code("cpu_unsupported", 4, "import", "reinstall_package",
    "This PyTorch uses an instruction that the processor lacks.",
    "Install another PyTorch release. In a virtual machine, pass the host's CPU features through.")
WINDOWS_DLL_MISSING = Code("windows_dll_missing", 4, "import", "configure_host",
    "Windows cannot find a DLL that PyTorch needs (error 126 or 127).",
    "Install the Microsoft Visual C++ Redistributable: https://aka.ms/vs/17/release/vc_redist.x64.exe")
WINDOWS_DLL_INIT = Code("windows_dll_init", 4, "import", "change_code",
    "A PyTorch DLL failed to start (error 1114), usually because an older C++ runtime was loaded "
    "first.",
    "Import torch before PyQt and other native packages. If it is first already, update the "
    "Microsoft Visual C++ Redistributable.")
WINDOWS_PAGEFILE = Code("windows_pagefile", 4, "import", "configure_host",
    "Loading PyTorch's DLLs went past the memory that Windows can commit (error 1455).",
    "Use fewer worker processes, or enlarge the page file.")
IMPORT_FAILED = Code("import_failed", 4, "import", "reinstall_package",
    "Importing PyTorch failed, for a cause that kernodeck does not know.",
    "Read the traceback of `import torch`. If it shows damaged files, reinstall PyTorch.")

NO_GPU = Code("no_gpu", 5, "devices", "inspect_hardware",
    "This machine has no GPU that PyTorch can use.",
    "Use a machine with a GPU, or work on the CPU, which kernodeck --device cpu checks.")
CPU_BUILD = Code("cpu_build", 5, "build", "reinstall_package",
    "This PyTorch was built without GPU support. No driver or toolkit can change that.",
    "Replace it with a build for your GPU.")
WRONG_VENDOR_BUILD = Code("wrong_vendor_build", 5, "build", "reinstall_package",
    "This PyTorch was built for another maker's GPUs.",
    "Replace it with the build for your GPU: CUDA for NVIDIA, ROCm for AMD, XPU for Intel.")
ARCH_UNSUPPORTED = Code("arch_unsupported", 5, "build", "reinstall_package",
    "This PyTorch has no kernels for the GPU's architecture.",
    "Install a build that has them. For an old card that is an older CUDA, not the newest.")
DRIVER_MISSING = Code("driver_missing", 5, "driver", "update_driver",
    "The GPU's driver is not installed.",
    "Install the GPU's driver from your system's packages or its maker, then reboot. The CUDA "
    "toolkit is not needed.")
DRIVER_NOT_LOADED = Code("driver_not_loaded", 5, "driver", "configure_host",
    "The driver's libraries are installed, but its kernel module is not running the GPU.",
    "Load the module. If that fails, the kernel log says why.")
LIBCUDA_MISSING = Code("libcuda_missing", 5, "driver", "configure_host",
    "The NVIDIA driver runs, and nvidia-smi may work, but its compute library libcuda is not "
    "found.",
    "Install the driver's compute libraries. In a container, set "
    "NVIDIA_DRIVER_CAPABILITIES=compute,utility when it is created.")
DRIVER_TOO_OLD = Code("driver_too_old", 5, "driver", "reinstall_package",
    "The driver is too old for the CUDA that this PyTorch was built with.",
    "Install a PyTorch build for an older CUDA, or update the driver.")
DRIVER_MISMATCH = Code("driver_mismatch", 5, "driver", "reboot",
    "The driver's libraries and its running kernel module are of different versions.",
    "Reboot. If the fault stays, finish the driver's upgrade so that all its packages match.")
DRIVER_STUB = Code("driver_stub", 5, "driver", "change_setting",
    "The CUDA toolkit's link-time stub was loaded in place of the driver's libcuda.",
    "Take the toolkit's stubs folder off the library path, and remove any libcuda.so.1 link to it.")
FORWARD_COMPAT_UNSUPPORTED = Code("forward_compat_unsupported", 5, "driver", "update_driver",
    "A forward-compatibility libcuda, newer than the driver, was loaded. It works only on "
    "data-centre GPUs.",
    "Update the host's driver, or remove the cuda-compat package from the image.")
FABRIC_NOT_READY = Code("fabric_not_ready", 5, "driver", "configure_host",
    "The GPUs are joined by NVSwitch, and the fabric manager has not set them up (CUDA error 802).",
    "On the host, install the nvidia-fabricmanager of exactly the driver's version, and start it.")
UVM_UNAVAILABLE = Code("uvm_unavailable", 5, "driver", "configure_host",
    "CUDA cannot use the nvidia_uvm module. That is common after a suspend.",
    "End the programs that use the GPU and reload nvidia_uvm, or reboot.")
DEVICE_PERMISSION = Code("device_permission", 5, "driver", "configure_host",
    "This user may not open the GPU's device files.",
    "Join the group that owns them (video or render), then log in again.")
CONTAINER_NO_GPU = Code("container_no_gpu", 5, "driver", "restart_container",
    "The container was started without access to a GPU.",
    "Start it again with --gpus all (Apptainer: --nv; Kubernetes: request nvidia.com/gpu). The "
    "host needs the NVIDIA Container Toolkit.")
CONTAINER_LOST_GPU = Code("container_lost_gpu", 5, "driver", "restart_container",
    "The running container lost access to its GPU, usually after a systemd reload on the host.",
    "Restart the container. To prevent it, give it the GPUs through CDI or explicit --device "
    "options.")
WSL_SETUP = Code("wsl_setup", 5, "driver", "configure_host",
    "WSL is not set up to pass the GPU through.",
    "Use WSL 2 with a current Windows driver, and install no Linux GPU driver inside it.")
MIG_SETUP = Code("mig_setup", 5, "devices", "change_setting",
    "The GPU is split with MIG, and no single instance is available to this process.",
    "Set CUDA_VISIBLE_DEVICES to one MIG instance from `nvidia-smi -L`. If it lists none, create "
    "one or turn MIG off.")
DEVICES_MASKED = Code("devices_masked", 5, "devices", "change_setting",
    "A variable such as CUDA_VISIBLE_DEVICES hides every GPU.",
    "Unset it, or set it to GPUs that exist, counting from 0.")
DEVICE_INDEX_OUT_OF_RANGE = Code("device_index_out_of_range", 5, "devices", "change_setting",
    "There is no GPU with that index. PyTorch numbers the visible GPUs from 0, whatever the mask.",
    "Use an index, and a number of processes, that the visible GPUs allow.")
INTEGRATED_GPU_SELECTED = Code("integrated_gpu_selected", 5, "devices", "change_setting",
    "ROCm sees the processor's integrated GPU, for which this build has no kernels.",
    "Set HIP_VISIBLE_DEVICES to the discrete card alone.")
ALLOCATOR_CONFIG_INVALID = Code("allocator_config_invalid", 5, "driver", "change_setting",
    "PYTORCH_CUDA_ALLOC_CONF or PYTORCH_ALLOC_CONF holds a setting that this PyTorch rejects.",
    "Correct the variable, or unset it.")
GPU_LOST = Code("gpu_lost", 5, "devices", "inspect_hardware",
    "A GPU no longer answers on its bus.",
    "Power the machine off and on. If it happens again, check the card's seating, power and "
    "cooling.")
GPU_NEEDS_RESET = Code("gpu_needs_reset", 5, "devices", "reset_gpu",
    "The GPU is in a fault state that only a reset clears.",
    "Have an administrator end its processes and reset it (nvidia-smi --gpu-reset), or reboot.")
DRIVER_INIT_FAILED = Code("driver_init_failed", 5, "driver", "investigate",
    "The GPU's driver did not start, for a cause that kernodeck does not know.",
    "Look for the driver's messages in the system log. A reboot clears many such faults.")

OUT_OF_MEMORY = Code("out_of_memory", 6, "computation", "free_gpu",
    "The GPU has no free memory for the work.",
    "End the process that holds the memory if it is yours, or choose another GPU.")
DEVICE_BUSY = Code("device_busy", 6, "computation", "free_gpu",
    "The GPU refuses this process, usually because it is in exclusive mode and another holds it.",
    "Wait for that process or choose another GPU. Give each rank its own GPU before any CUDA call.")
ECC_ERROR = Code("ecc_error", 6, "computation", "inspect_hardware",
    "The GPU's memory has an error that ECC could not correct.",
    "Move the work to another GPU. Have this one reset, and serviced if the error returns.")
WRONG_RESULT = Code("wrong_result", 6, "computation", "inspect_hardware",
    "The computation ran without an error and gave wrong values.",
    "Do not trust results from this device. Undo any overclocking, and have it tested.")
COMPUTE_FAILED = Code("compute_failed", 6, "computation", "investigate",
    "The computation raised an error, for a cause that kernodeck does not know.",
    "Look for the driver's messages in the system log, and try another GPU if there is one.")

STARTUP_TIMEOUT = Code("startup_timeout", 7, "interpreter", "investigate",
    "The interpreter did not get ready in time.",
    "Look for a stalled network mount, a wrapper that waits for input, or a sitecustomize or .pth "
    "file that blocks.")
IMPORT_TIMEOUT = Code("import_timeout", 7, "import", "investigate",
    "Importing PyTorch did not finish in time.",
    "If it was slow, allow more time. If it was stuck, look for a stalled network mount or lock.")
DRIVER_TIMEOUT = Code("driver_timeout", 7, "driver", "reboot",
    "A call into the GPU's driver did not return.",
    "Look for the driver's errors in the system log, then reboot the machine.")
COMPUTE_TIMEOUT = Code("compute_timeout", 7, "computation", "reset_gpu",
    "The computation did not finish in time.",
    "Look for the driver's errors in the system log, then reset the GPU or reboot.")
PROGRAM_STALLED = Code("program_stalled", 7, "program", "investigate",
    "The program made no progress, and was ended.",
    "Look at where its stack waits. If that is slow by nature, allow more with --stall.")

STARTUP_CRASH = Code("startup_crash", 8, "interpreter", "change_interpreter",
    "The interpreter died before it reached PyTorch.",
    "Look at LD_PRELOAD, sitecustomize and .pth files, or create the environment again.")
IMPORT_CRASH = Code("import_crash", 8, "import", "reinstall_package",
    "The interpreter died while importing PyTorch.",
    "Reinstall PyTorch, best in a new environment.")
DRIVER_CRASH = Code("driver_crash", 8, "driver", "update_driver",
    "The interpreter died in a call into the GPU's driver.",
    "Reinstall the GPU's driver, then reboot.")
COMPUTE_CRASH = Code("compute_crash", 8, "computation", "investigate",
    "The interpreter died during the computation.",
    "Look for the driver's errors in the system log. If there are none, reinstall PyTorch.")
PROGRAM_CRASH = Code("program_crash", 8, "program", "investigate",
    "The program died of a signal.",
    "Look at the last frame of its stack, and check the libraries with kernodeck --with extensions.")

EXTENSION_MISMATCH = Code("extension_mismatch", 9, "extensions", "reinstall_package",
    "A compiled package was built for another PyTorch than the one installed.",
    "Install the release of that package that was built for this PyTorch.")
COMPILER_MISSING = Code("compiler_missing", 9, "toolkit", "configure_host",
    "torch.compile and Triton build code at run time, and a compiler or Python.h is missing.",
    "Install a C and C++ compiler and Python's headers (Debian: build-essential, python3-dev).")
P2P_BROKEN = Code("p2p_broken", 9, "distributed", "configure_host",
    "Direct transfers between two GPUs hang or give wrong data.",
    "Have the IOMMU or PCIe ACS turned off on the host. Until then, set NCCL_P2P_DISABLE=1.")
CHECK_FAILED = Code("check_failed", 9, "optional", "investigate",
    "An optional check failed, though PyTorch's small computation passed.",
    "Run that check alone with --json --details, and read its error under details.")
SHM_TOO_SMALL = Code("shm_too_small", 9, "distributed", "restart_container",
    "Shared memory (shm) is too small for NCCL or for DataLoader workers.",
    "Start the container with --shm-size=1g or more (Kubernetes: mount a memory emptyDir as shm).")
FORK_AFTER_CUDA = Code("fork_after_cuda", 9, "program", "change_code",
    "A process was forked after CUDA had started, and the child cannot use the GPU.",
    'Call torch.multiprocessing.set_start_method("spawn") under `if __name__ == "__main__":`.')
MASK_SET_TOO_LATE = Code("mask_set_too_late", 9, "program", "change_code",
    "The program set CUDA_VISIBLE_DEVICES after CUDA had read it.",
    "Set it before Python starts, or before any CUDA call. For a child process, pass it as env.")
DEVICE_MISMATCH = Code("device_mismatch", 9, "program", "change_code",
    "One operation was given tensors on different devices.",
    "Move the inputs to the model's device: x = x.to(device). Tensor.to() returns a new tensor.")
DTYPE_MISMATCH = Code("dtype_mismatch", 9, "program", "change_code",
    "One operation was given tensors of types that do not go together.",
    "Convert the input or label that the error names. NumPy's floats are 64-bit; class labels must be long.")
WEIGHTS_UNREADABLE = Code("weights_unreadable", 9, "program", "change_code",
    "The weights are not in a format that this code can load, or do not fit the model.",
    "See that the file is whole (not a Git LFS pointer), and load it the way that it was saved.")
NON_FINITE_LOSS = Code("non_finite_loss", 9, "program", "change_code",
    "The loss became NaN or infinite.",
    "Look at that step's data, lower the learning rate, or find the op with detect_anomaly().")
OUTPUTS_INVALID = Code("outputs_invalid", 9, "program", "change_code",
    "The outputs lack an id, repeat one, or hold values of the wrong number or not finite.",
    "Mend what writes those rows before the long run.")
PROGRAM_FAILED = Code("program_failed", 9, "program", "investigate",
    "The program failed, for a cause that kernodeck does not know.",
    "Read its own error, above.")
# fmt: on
