"""A saved report, and every place in it."""

from kernodeck._check.build_report import diagnose
from tests.diagnose.recorded import cuda_error, driver, evidence

REPORT = diagnose(evidence("driver", cuda_error(35), libcuda=driver("12.2"))).to_dict(details=True)


SHAREABLE = {key: value for key, value in REPORT.items() if key != "details"}


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))
