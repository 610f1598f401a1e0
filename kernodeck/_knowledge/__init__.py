"""What kernodeck knows, as data files. schema.json describes them, and the tests hold them to it.

causes.toml      every code, with its exit code, blame and general words
signs/*.toml     the messages that give a cause away, one file for each library that emits them
wordings.toml    the messages that rules in Python read, because their cause depends on facts
wrappers.toml    the exceptions that only report another failure
hints.toml       what the vocabulary or the place of an unknown error suggests
links.toml       which earlier line can be the reason for which fatal error
symptoms.toml    the possible causes of what a log cannot settle
not_started.toml why a target was not started, and what to do about it
advice.toml      next steps by the type of an exception, or by the program that failed
moved.toml       the parts of libraries that came or went with a release
extensions.toml  the compiled packages above PyTorch, and which release fits which torch
libraries.toml   what is particular about some packages: their kernels, pins and platforms
packages.json    the well-known packages: each import name, with its distribution
tables.json      the builds of PyTorch, and the drivers and GPUs that they fit
toolkits.toml    the CUDA toolkits that know each GPU architecture
datasheets.toml  the speed that each card promises
nvidia_smi.toml  where `nvidia-smi -q` has each reading of a GPU
metrics.toml     the metrics for Prometheus
xids.toml        NVIDIA's Xids and SXids
"""

import os
from functools import cache
from typing import Any

import orjson
import tomli

FOLDER = os.path.dirname(__file__)


@cache
def read(name: str) -> Any:
    with open(os.path.join(FOLDER, name), "rb") as file:
        return tomli.load(file) if name.endswith(".toml") else orjson.loads(file.read())


def names_in(folder: str) -> list[str]:
    """The files of a folder, as `read` takes them."""
    names = sorted(os.listdir(os.path.join(FOLDER, folder)))
    return [f"{folder}/{name}" for name in names if name.endswith(".toml") and name[0] != "."]
