"""The GPUs and the driver that a text names."""

import re
from typing import Any

from kernodeck._gpu import tables
from kernodeck._gpu.log_patterns import ARCH_WARNING
from kernodeck._text.phrases import Text

IS = r"""["']? {0,40}[:=] {0,3}["']?"""  # Between a name and its value, in prose, YAML or JSON.
DRIVER = r"(\d{3}\.\d{1,3}(?:\.\d{1,3})?)"
MAX_GPUS = 16


def first(text: str, *patterns: str) -> str | None:
    """The group of the first pattern that matches, in any case."""
    found = (re.search(pattern, text, re.I | re.M) for pattern in patterns)
    return next((match[1] for match in found if match), None)


def driver(log: str) -> str | None:
    return first(log, rf"(?:driver(?:[ _]version)?|KMD Version){IS}{DRIVER}")


def driver_cuda(log: str) -> str | None:
    """From nvidia-smi's banner only. Elsewhere a "CUDA Version" may be the toolkit's."""
    return first(
        log, rf"(?:Driver|KMD) Version: {DRIVER[1:-1]}\s{{1,40}}CUDA (?:UMD )?Version: (\d\d\.\d)"
    )


def nvidia(log: str, text: Text) -> list[dict[str, Any]]:
    """Only a model that the tables know is named, so that no other text reaches a report."""
    rows = re.findall(r"GPU (\d{1,2}): ([^\n]{1,80})", log) or re.findall(
        r"^ {0,5}(\d{1,2})  ((?:NVIDIA|Tesla|GeForce|Quadro|TITAN)[^\n|]{1,40})", log, re.M
    )
    names = [
        name for name in dict(rows).values() if re.search(r"NVIDIA|Tesla", name) or _model(name)
    ]
    if not names:
        mention = r"(?:NVIDIA|GeForce|Tesla|Quadro|TITAN|[RG]TX|\bgpu\W{1,4})[^\n]{1,50}"
        mentions = (found[0] for found in re.finditer(mention, log, re.I))
        names = [next(filter(_model, mentions), "")]
    gpus = [
        {"name": _model(name), "capability": tables.capability_of(name)} for name in names if name
    ]
    if warned := text.value(ARCH_WARNING):  # The GPU that torch complains of comes first.
        capability = warned if "." in warned else f"{warned[:-1]}.{warned[-1]}"
        same = [gpu for gpu in gpus if gpu["capability"] == capability]
        others = [gpu for gpu in gpus if gpu not in same and rows]
        gpus = (same or [{"capability": capability}]) + others
    return [dict(gpu, index=index) for index, gpu in enumerate(gpus[:MAX_GPUS])]


def _model(name: str) -> str | None:
    cards = tables.card_names()
    return first(name, rf"\b((?:{cards})(?: Ti)?)\b")


def amd(log: str) -> list[dict[str, Any]]:
    """A processor "with Radeon Graphics" says nothing about the GPU that was meant."""
    lines = [line for line in log.splitlines() if len(set(re.findall(r"gfx\w+", line))) <= 2]
    stated = "\n".join(
        line for line in lines if "TensileLibrary_" not in line or "GPU arch" in line
    )
    targets = dict.fromkeys(re.findall(r"\bgfx[\da-f]{3,4}\b", stated))
    gpus = [{"index": index, "gfx": gfx} for index, gfx in enumerate(list(targets)[:MAX_GPUS])]
    named = re.search(
        rf"Radeon (?:RX|Pro|PRO|VII)|Instinct MI|(?i:gpu){IS}AMD|VGA.{{1,80}}AMD/ATI", stated
    )
    return gpus or ([{"index": 0}] if named else [])


def on_the_bus(log: str) -> list[dict[str, Any]] | None:
    """An NVIDIA card in lspci's output, whatever its model. A paste never shows that there is none."""
    return (
        [{"vendor": "nvidia"}] if re.search(r"(?:VGA|3D).{1,60}NVIDIA Corporation", log) else None
    )
