"""What each card's datasheet promises, as of December 2026.

The figures are dense tensor TFLOP/s in bfloat16 (float16 on T4, V100 and AMD) with float32
accumulation, and memory bandwidth in GB/s. They are second-hand: from stas00/ml-engineering,
gmasse/gpu-specs, karpathy/llm.c and published reviews. None was measured with kernodeck.
"""

import re
from typing import NamedTuple

# Healthy cards reach from 37% to 107% of their datasheet, so each class has a floor of its own,
# well under the least that was reported for it.
DATA_CENTRE, WORKSTATION, LOW_POWER, GEFORCE, INSTINCT = 0.5, 0.4, 0.25, 0.7, 0.3
MEMORY_FLOOR = 0.5


class Datasheet(NamedTuple):
    tflops: float
    memory_gb_s: float
    floor: float  # The share of `tflops` under which a burn warns.


CARDS = {
    "B200": Datasheet(2250, 8000, DATA_CENTRE),
    "H200": Datasheet(989, 4800, DATA_CENTRE),
    "H100 80GB HBM3": Datasheet(989, 3350, DATA_CENTRE),
    "H100 PCIe": Datasheet(756, 2000, WORKSTATION),
    "A100-SXM4-80GB": Datasheet(312, 2039, DATA_CENTRE),
    "A100-SXM4-40GB": Datasheet(312, 1555, DATA_CENTRE),
    "A100 80GB PCIe": Datasheet(312, 1935, DATA_CENTRE),
    "A100-PCIE-40GB": Datasheet(312, 1555, DATA_CENTRE),
    "V100-SXM2-16GB": Datasheet(125, 900, DATA_CENTRE),
    "V100-SXM2-32GB": Datasheet(125, 900, DATA_CENTRE),
    "V100-PCIE-16GB": Datasheet(112, 900, DATA_CENTRE),
    "V100-PCIE-32GB": Datasheet(112, 900, DATA_CENTRE),
    "L40S": Datasheet(362, 864, WORKSTATION),
    "A10": Datasheet(125, 600, WORKSTATION),
    "RTX A6000": Datasheet(150, 768, WORKSTATION),
    "L4": Datasheet(121, 300, LOW_POWER),
    "T4": Datasheet(65, 300, LOW_POWER),
    "RTX 5090": Datasheet(209.5, 1792, GEFORCE),
    "RTX 4090": Datasheet(165.2, 1008, GEFORCE),
    "RTX 4080": Datasheet(97.5, 717, GEFORCE),
    "RTX 4070": Datasheet(58.3, 504, GEFORCE),
    "RTX 3090": Datasheet(71.2, 936, GEFORCE),
    "RTX 3080": Datasheet(59.5, 760, GEFORCE),
    "RTX 3060": Datasheet(25.5, 360, GEFORCE),
    "MI300X": Datasheet(1307, 5300, INSTINCT),
    "MI325X": Datasheet(1300, 6000, INSTINCT),
}


def datasheet(name: str | None) -> Datasheet | None:
    """Only a whole name matches: an L4 is no L40, and a laptop's or a MIG slice's name is longer."""
    return CARDS.get(re.sub(r"^((NVIDIA|Tesla|GeForce|AMD|Instinct) )+", "", name or ""))
