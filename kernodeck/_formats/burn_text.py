"""A burn at a terminal: while it runs, and when it has ended."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kernodeck._check.optional._burn_speed import is_comparable
from kernodeck._formats import text
from kernodeck._formats.plot import sparkline
from kernodeck._formats.table import table
from kernodeck._model.plan import Plan
from kernodeck._model.report import Report
from kernodeck._model.text import listed, printable
from kernodeck._model.units import rate
from kernodeck._supervise.journal import Journal
from probe_worker.protocol import Section

PLOT_WIDTH, BAR = 24, 30
COOL_C, HOT_C = 30, 95  # The scale of the plot of temperatures.
Figures = Mapping[str, Any]
# What a GPU is doing, by the last call that it announced.
DOING = {
    "torch.matmul": "multiplying",
    "checksum": "comparing with the CPU",
    "torch.empty": "testing memory",
    "torch.bitwise_xor": "testing memory",
    "Tensor.copy_": "timing copies",
}


def figures_of(report: Report) -> Sequence[Figures]:
    """What was measured on each GPU whose burn began."""
    measured: Figures = next((s.measured or {} for s in report.stages if s.name == "burn"), {})
    gpus: Sequence[Figures] = measured.get("gpus", ())
    return gpus


def kind_of(gpu: Figures) -> tuple[str, str, int] | None:
    """GPUs of one kind should be as fast: one model, the same work, and nobody else on them."""
    is_fair = gpu.get("name") and is_comparable(gpu)
    return (gpu["name"], gpu["dtype"], gpu["size"]) if is_fair else None


def render(report: Report, style: text.Style) -> str:
    gpus = {gpu["index"]: gpu for gpu in figures_of(report)}
    if not gpus:  # It failed before any load, as a plain check would have.
        stages = tuple(stage for stage in report.stages if stage.name != "links")
        return text.render(replace(report, stages=stages), style)
    on_cpu = report._evidence.plan.device == "cpu"
    labels = {0: "CPU"} if on_cpu else {d.index: f"GPU {d.index}" for d in report.devices}
    statuses: dict[int, str] = {device.index: device.status for device in report.devices}
    rows = []
    for index, label in labels.items():
        gpu = gpus.get(index, {})
        status = statuses.get(index) or ("ok" if gpu.get("ok") else "failed")
        rows.append({"": f"{style.mark(status)}  {label}", **_cells(gpu, style)})
    # A column that no GPU has a figure for is left out.
    titles = [title for title in rows[0] if any(row[title] for row in rows)] if rows else []
    if "Model" in titles and len({gpu.get("name") for gpu in gpus.values()}) == 1:
        titles.remove("Model")  # The line above the table says it.
    lines = [*_what_ran(list(gpus.values()), style)]
    lines += table(titles, [[row[title] for title in titles] for row in rows], style)
    lines += _plots({labels[n]: gpu for n, gpu in gpus.items() if n in labels}, style)
    if len(labels) > 1:
        lines += ["", *text.rows(report.stages[-1]._rows, style)]
    if not on_cpu and (notes := list(_what_was_judged(list(gpus.values())))):
        lines += ["", *(f"  {style.wrap(note, 2)}" for note in notes)]
    return "\n".join([*lines, "", *text.verdict(report, style)]) + "\n"


def _what_ran(gpus: Sequence[Figures], style: text.Style) -> Iterator[str]:
    ran = (gpu for gpu in gpus if gpu.get("size"))
    kinds = dict.fromkeys((gpu.get("name") or "CPU", gpu["dtype"], gpu["size"]) for gpu in ran)
    for name, dtype, size in kinds:
        yield "  " + style.wrap(
            printable(f"{name}: products of {size} x {size} matrices in {dtype}"), 2
        )
    if kinds:
        yield ""


def _what_was_judged(gpus: Sequence[Figures]) -> Iterator[str]:
    """A pass must not seem to vouch for a speed or a temperature that nothing was held against."""
    ran = [gpu for gpu in gpus if gpu.get("tflops")]
    alike = Counter(map(kind_of, ran))
    if shares := sorted(g["tflops"] / g["datasheet_tflops"] for g in ran if g["datasheet_tflops"]):
        span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares[0], shares[-1])))
        yield f"The products reached {span} of the datasheet's speed."
    alone = (gpu for gpu in ran if kind_of(gpu) is None or alike[kind_of(gpu)] == 1)
    if short := next((gpu for gpu in ran if gpu.get("short_of_cores")), None):
        yield (
            f"Speed was not judged, and the load was only partial: {len(gpus)} GPUs need as many "
            f"CPU cores, and this burn had {short['cores']:g}."
        )
    elif unjudged := [gpu["index"] for gpu in alone if not gpu["datasheet_tflops"]]:
        yield (
            f"The speed of GPU {listed(unjudged)} was not judged: it could not be compared with "
            "another GPU or with a datasheet."
        )
    if unread := [gpu["index"] for gpu in ran if gpu["max_temperature_c"] is None]:
        yield f"The sensors of GPU {listed(unread)} could not be read, so heat was not checked."


def _cells(gpu: Figures, style: text.Style) -> dict[str, str]:
    """By the titles of their columns."""

    def speed(key: str, scale: float, unit: str) -> str:
        return rate(gpu[key] * scale, unit) if gpu.get(key) else ""

    products = speed("tflops", 1e12, "FLOP/s")
    host = min(gpu.get("to_gpu_gb_s") or 0, gpu.get("to_host_gb_s") or 0)
    wrong = f"{gpu.get('wrong_products')} of {gpu['products']}" if gpu.get("products") else ""
    mib = gpu.get("memory_tested_mib")
    tested = "" if not mib else f"{mib / 1024:.1f} GiB" if mib >= 1024 else f"{mib} MiB"
    return {
        "Model": printable(gpu.get("name") or ""),
        "Products": products or ("in use" if gpu.get("in_use") else "not tested"),
        "Wrong": wrong,
        "Memory tested": tested,
        "Memory copy": speed("memory_gb_s", 1e9, "B/s"),
        "Host copy": rate(host * 1e9, "B/s") if host else "",
        "Hottest": _degrees(gpu.get("max_temperature_c"), style),
        "Power": f"{gpu['power_w']:.0f} W" if gpu.get("power_w") else "",
    }


def _degrees(celsius: object, style: text.Style) -> str:
    return "" if celsius is None else f"{celsius} {'°' if style.unicode else ''}C"


def _plots(gpus: Mapping[str, Figures], style: text.Style) -> Iterator[str]:
    """All GPUs share each scale, so that a slow or a hot one stands out."""
    series = {label: gpu["samples"] for label, gpu in gpus.items() if gpu.get("samples")}
    if not series:
        return
    fastest = max(sample["tflops"] for samples in series.values() for sample in samples)
    seconds = max(samples[-1]["seconds"] for samples in series.values())
    rows = []
    for label, samples in series.items():
        speeds = [sample["tflops"] for sample in samples]
        degrees = [one["temperature_c"] for one in samples if one["temperature_c"] is not None]
        speed = sparkline(speeds, 0, fastest, PLOT_WIDTH, style.unicode)
        heat = sparkline(degrees, COOL_C, HOT_C, PLOT_WIDTH, style.unicode)
        rows.append([label, speed, heat])
    has_heat = any(heat for _, _, heat in rows)
    heat_title = f"Temperature, {COOL_C} to {_degrees(HOT_C, style)}" if has_heat else ""
    titles = [f"Over {seconds:.0f} s", f"Speed, 0 to {rate(fastest * 1e12, 'FLOP/s')}", heat_title]
    yield ""
    yield from (f"   {line}" for line in table(titles, rows, style))


def progress(journal: Journal, plan: Plan, style: text.Style) -> str:
    """The live display, from what the GPUs' processes have said so far."""
    assert plan.burn
    rows, done_s = [], 0.0
    for index, own in sorted((n, part) for n, part in journal.parts.items() if isinstance(n, int)):
        latest: Figures = next(reversed(own.facts.get(Section.SAMPLES, {}).values()), {})
        wrong = own.facts.get(Section.CHECK, {}).get("values", {}).get("wrong_products")
        done_s = max(done_s, latest.get("seconds") or 0)
        call = own.stages[-1].call if own.reached("burn") else None
        rows.append(
            [
                "CPU" if plan.device == "cpu" else f"GPU {index}",
                "ended" if own.done or own.exit else DOING.get(call or "", "preparing"),
                rate(latest["tflops"] * 1e12, "FLOP/s") if latest.get("tflops") else "",
                _degrees(latest.get("temperature_c"), style),
                style.paint(f"wrong products: {wrong}", "red") if wrong else "",
            ]
        )
    if not rows:
        return "  Importing PyTorch"
    bar = style.bar(done_s / plan.burn.seconds, BAR)
    together = ["  Testing the links between the GPUs"] if journal.reached("links") else []
    heading = f"  {bar} {min(done_s, plan.burn.seconds):.0f} of {plan.burn.seconds:g} s"
    return "\n".join([heading, *table([""] * 5, rows, style), *together])
