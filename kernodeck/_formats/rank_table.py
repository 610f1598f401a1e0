"""A job's ranks as a small table, in which like ranks share a row, and a rank's stack."""

from collections.abc import Mapping, Sequence

from kernodeck._formats.table import table
from kernodeck._formats.text import Style
from kernodeck._model.run import Frame
from kernodeck._model.text import printable
from kernodeck._ranks.rank_stacks import own_frames, spans

MAX_ROWS = 12
MAX_SPANS = 6
INNERMOST_FRAMES, MAX_OWN_FRAMES = 3, 10


def folded(cells: Mapping[int, Sequence[str]], first: int | None = None) -> list[list[str]]:
    """Rows that start with their ranks: that of rank `first` on top, then the rarest."""
    alike: dict[tuple[str, ...], list[int]] = {}
    for rank in sorted(cells):
        alike.setdefault(tuple(cells[rank]), []).append(rank)
    ordered = sorted(alike.items(), key=lambda row: (first not in row[1], len(row[1])))
    return [[_label(ranks), *map(printable, row)] for row, ranks in ordered]


def _label(ranks: list[int]) -> str:
    parts = spans(ranks)
    if len(parts) > MAX_SPANS:
        return f"{', '.join(parts[:MAX_SPANS])}, ... ({len(ranks)} ranks)"
    return ", ".join(parts)


def rank_table(
    titles: Sequence[str],
    cells: Mapping[int, Sequence[str]],
    style: Style,
    first: int | None = None,
) -> list[str]:
    """`cells` holds each rank's plain text under `titles`."""
    rows = folded(cells, first)
    # The last row is the most common one, against which the others are read.
    shown = rows if len(rows) <= MAX_ROWS else [*rows[: MAX_ROWS - 1], rows[-1]]
    lines = sparse_table(["Rank", *titles], shown, style)
    if len(shown) < len(rows):
        lines.append(f"  {len(rows) - len(shown)} more rows are not shown.")
    return lines


def sparse_table(titles: Sequence[str], rows: Sequence[Sequence[str]], style: Style) -> list[str]:
    """A column with no text is left out."""
    headings = [title if any(row[at] for row in rows) else "" for at, title in enumerate(titles)]
    return table(headings, rows, style)


def stack_lines(frames: Sequence[Frame]) -> list[str]:
    """The innermost calls, and the program's own. The rest are the libraries' plumbing."""
    own = own_frames(frames)
    own_at = [at for at, frame in enumerate(frames) if frame in own]
    shown, lines = {*range(INNERMOST_FRAMES), *own_at[:MAX_OWN_FRAMES]}, []
    for at, frame in enumerate(frames):
        if at in shown:
            file = frame.file.replace("\\", "/").rpartition("-packages/")[2]
            lines.append(printable(f"  {frame.function} ({file}:{frame.line})"))
        elif at - 1 in shown:
            lines.append("  ...")
    return lines
