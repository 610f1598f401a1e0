"""The rules, a module for each layer. A rule is a pure function from a Case to findings.

In a check, the first rule that speaks names the cause, so the order below and the order within
each module matter: the specific before the general.
"""

from kernodeck._diagnose.rules import (
    absent,
    architecture,
    build,
    computing,
    devices,
    driver,
    importing,
    interpreter,
    optional,
    program,
    remarks,
    shadowing,
    unfinished,
    unknown,
)

# In a log, every group may speak, since a log can hold several faults.
CAUSES = (
    interpreter.RULES,
    shadowing.RULES + importing.RULES,
    unfinished.RULES,
    build.RULES + devices.RULES + driver.RULES + absent.RULES,
    computing.RULES + architecture.RULES,
    program.RULES,
)
LAST_RESORT = unknown.RULES
REMARKS = remarks.RULES
# An optional check has rules of its own.
OPTIONAL, OPTIONAL_REMARKS = optional.RULES, optional.REMARKS
