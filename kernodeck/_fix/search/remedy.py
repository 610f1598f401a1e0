"""From a proof to what the real environment gets: its own tool's commands, and lasting pins."""

from dataclasses import replace

from kernodeck._fix.search.project import Project
from kernodeck._fix.search.states import Constraints
from kernodeck._fix.search.strategy import Proof
from kernodeck._model.change import Change
from kernodeck._model.text import shareable
from kernodeck._packages.managers import Manager
from kernodeck._packages.packages import module_named
from kernodeck._packages.tool_commands import ToolCommands


def change_for(proof: Proof, constraints: Constraints) -> Change:
    evidence, start, project = constraints.evidence, constraints.start, constraints.project
    known = replace(evidence.requirements, installed=start.versions)
    evidence = replace(evidence, requirements=known)
    tools = ToolCommands(evidence)
    if proof.state.step:
        change = proof.state.step
    elif evidence.environment.project:  # Its lock file holds the rest, so it gets no pin of those.
        change = Manager(evidence).install(*lasting(proof, project))
    else:  # The copy has shown that these are all, and a second resolver might choose otherwise.
        change = Manager(evidence).pip_install("--no-deps", *proof.state.requirements)
    removal = tools.uninstall(proof.orphans)
    return tools.joined(change, removal) if proof.orphans and removal.steps else change


def shareable_command(proof: Proof, change: Change) -> str | None:
    """None if it names a package or a build that may be private."""
    is_public = all(module_named(name) and "+" not in version for name, version in proof.state.pins)
    return shareable(change.command) if is_public and not proof.orphans else None


def lasting(proof: Proof, project: Project) -> list[str]:
    """The pins that matter or that overrule the project's. A resolver finds the others from them."""
    pins = (one for one in proof.state.pins if one[0] in proof.wished or project.forbids(*one))
    return [f"{name}=={version}" for name, version in pins] or proof.state.requirements
