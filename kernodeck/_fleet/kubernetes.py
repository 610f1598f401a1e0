"""Running pods, through the user's own kubectl. It only lists pods, and runs commands in them."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import orjson

from kernodeck._fleet.asking import Refused, ask
from kernodeck._fleet.cluster_shell import ShellRoute
from kernodeck._fleet.node_check import Dispatch, Unreached
from kernodeck._model.loading import load
from kernodeck._support.errors import UsageError

Name = Annotated[str, re.compile(r"[a-z0-9][a-z0-9.-]{0,252}\Z")]
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


# What is read of a pod, under the API's own names.
@dataclass(frozen=True)
class Metadata:
    name: Name | None = None
    namespace: Name | None = None
    deletionTimestamp: str | None = None
    annotations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Container:
    name: Name | None = None
    resources: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Spec:
    nodeName: Name | None = None
    containers: tuple[Container, ...] = ()


@dataclass(frozen=True)
class ContainerStatus:
    name: str = ""
    state: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Status:
    phase: str = "Unknown"
    reason: str | None = None
    conditions: tuple[Mapping[str, str], ...] = ()
    containerStatuses: tuple[ContainerStatus, ...] = ()


@dataclass(frozen=True)
class Pod:
    metadata: Metadata = Metadata()
    spec: Spec = Spec()
    status: Status = Status()


@dataclass(frozen=True)
class PodList:
    items: tuple[Pod, ...] | None = None


class Kubernetes(ShellRoute):
    def __init__(
        self, selector: str, options: Sequence[str], container: str | None, jobs: int
    ) -> None:
        super().__init__(jobs)
        self._options, self._container = options, container
        self.pods = _pods(selector, options)
        # The node that each pod is on, if it has one yet.
        self.machines = {name: on for name, pod in self.pods.items() if (on := pod.spec.nodeName)}

    def via(self, node: str) -> tuple[str, ...]:
        pod = self.pods[node]
        where = (f"--namespace={pod.metadata.namespace}", f"--container={self._container_of(pod)}")
        return ("kubectl", *self._options, "exec", "-i", *where, node, "--")

    def call(self, nodes: Sequence[str], dispatch: Dispatch) -> None:
        running = []
        for name in nodes:
            if why := self._why_not_running(self.pods[name]):
                dispatch.deliver(name, Unreached(self.via(name), "pod_state", why))
            else:
                running.append(name)
        super().call(running, dispatch)

    def _container_of(self, pod: Pod) -> str | None:
        """kubectl would take the first, which may be a sidecar."""
        containers = pod.spec.containers
        with_gpus = (
            one.name
            for one in containers
            if any("gpu" in name or "/mig-" in name for name in one.resources.get("limits", ()))
        )
        usual = pod.metadata.annotations.get(DEFAULT_CONTAINER) or containers[0].name
        return self._container or next(with_gpus, usual)

    def _why_not_running(self, pod: Pod) -> str | None:
        status, container = pod.status, self._container_of(pod)
        if pod.metadata.deletionTimestamp:
            return "it is being deleted"
        if container not in (one.name for one in pod.spec.containers):
            return f"it has no container {container}"
        state = next((one.state for one in status.containerStatuses if one.name == container), {})
        halted = state.get("waiting", state.get("terminated"))
        if status.phase == "Running" and halted is None:
            return None
        unmet = [one for one in status.conditions if one.get("status") == "False"]
        reasons = [status.reason, *(one.get("reason") for one in (halted or {}, *unmet))]
        subject = "its container has stopped" if status.phase == "Running" else status.phase
        return ", ".join([subject, *list(filter(None, reasons))[:1]])


def _pods(selector: str, options: Sequence[str]) -> dict[str, Pod]:
    if not selector.strip():
        raise UsageError("--kubernetes needs a label selector, such as app=trainer")
    for option in options:
        if not option.startswith("-") or option.startswith(("-A", "--all-namespaces")):
            raise UsageError(
                f"--kubectl-option takes one of kubectl's global options, such as "
                f"--namespace=ml or --context=prod: {option!r}"
            )
    if not shutil.which("kubectl"):
        raise UsageError("there is no kubectl on PATH")
    command = ["kubectl", *options, "get", "pods", f"--selector={selector}", "--output=json"]
    try:
        pods = load(PodList, orjson.loads(ask(command, "kubectl"))).items
    except Refused as error:
        if "forbidden" in str(error):
            raise UsageError(f"you may not list the pods of this namespace. {error}") from None
        raise
    except orjson.JSONDecodeError:
        pods = None
    if pods is None or not all(
        pod.metadata.name and pod.metadata.namespace and pod.spec.containers for pod in pods
    ):
        raise UsageError("kubectl's answer is not a list of pods")
    if not pods:
        raise UsageError(
            f"no pod matches {selector!r} in this namespace. To choose another, add "
            "--kubectl-option=--namespace=NAME"
        )
    return {str(pod.metadata.name): pod for pod in pods}
