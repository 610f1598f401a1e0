"""A trial's folder. Each file is replaced whole as the run goes on, so a kill leaves it readable."""

import os
import time
from collections.abc import Sequence

from kernodeck._formats import json
from kernodeck._model.program import ProgramReport
from kernodeck._reports.secrets import masked
from kernodeck._support.errors import UsageError
from kernodeck._support.files import OWNER_ONLY, replace_file

TRIAL_VERSION = 2
READABLE_VERSIONS = range(1, TRIAL_VERSION + 1)
TRIAL, REPORT, LOG = "trial.json", "report.json", "log.txt"


class Folder:
    def __init__(self, path: str, secrets: Sequence[str]) -> None:
        try:
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            os.mkdir(path, 0o700)
        except FileExistsError:
            raise UsageError(f"--trial {path!r} exists, and is never written into") from None
        except OSError as error:
            raise UsageError(f"--trial {path!r} cannot be made: {error.strerror}") from None
        self._path, self._secrets = path, secrets
        self._id = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(3).hex()}"

    def write(self, report: ProgramReport, finished: bool) -> None:
        report = masked(report, self._secrets)
        about = {"trial_version": TRIAL_VERSION, "id": self._id, "finished": finished}
        contents = {
            TRIAL: json.render({**report.to_dict(details=True), **about}),
            REPORT: json.render(report.to_dict()),
            LOG: report._evidence.log,
        }
        for name, text in contents.items():
            replace_file(os.path.join(self._path, name), text.encode(), OWNER_ONLY)
