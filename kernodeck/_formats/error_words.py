"""What a public report may say of an exception: only words that kernodeck itself holds."""

import builtins
import re

from kernodeck._model.run import Error
from kernodeck._rules.signs import all_signs
from kernodeck._text.phrases import DECLARED, Text

# The name of any other type is the user's, and may be private.
TORCHS_TYPES = (
    "AcceleratorError",
    "BackendCompilerFailed",
    "CudaError",
    "DeferredCudaCallError",
    "DistBackendError",
    "DistNetworkError",
    "DistStoreError",
    "InductorError",
    "OutOfMemoryError",
)
MIN_WORDS = 3  # A shorter phrase only helps to find a message, and says little by itself.
# A phrase may leave out the start of its message, as "GPUs are available" does the "No CUDA".
LEADING_WORDS = r"(?:\b(?:no|not|cannot|the|an?|nvidia|cuda|hip|rocm|xpu|mps|gpu|error):? ){0,4}"


def standard_type(error: Error) -> str | None:
    builtin = getattr(builtins, error.type, None)
    is_builtin = isinstance(builtin, type) and issubclass(builtin, BaseException)
    return error.type if is_builtin or error.type in TORCHS_TYPES else None


def known_words(error: Error) -> str | None:
    """The longest of the rules' phrases that the message holds."""
    all_signs()  # They declare their phrases too.
    text = Text(error.message)
    telling = (p for p in DECLARED if len(p.words.replace("_", " ").split()) >= MIN_WORDS)
    words = max((p.words for p in telling if text.has((p,))), key=len, default=None)
    in_place = words and re.search(LEADING_WORDS + re.escape(words), error.message, re.I | re.ASCII)
    return in_place[0] if in_place else words
