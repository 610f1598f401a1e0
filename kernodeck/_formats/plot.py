"""Values over time, as one line of characters."""

from collections.abc import Sequence

BLOCKS, ASCII = "▁▂▃▄▅▆▇█", "_.-:=+*#"


def sparkline(values: Sequence[float], low: float, high: float, width: int, unicode: bool) -> str:
    """Where there are more values than columns, a column shows the mean of its share."""
    steps, columns = BLOCKS if unicode else ASCII, min(width, len(values))
    line = ""
    for column in range(columns):
        share = values[column * len(values) // columns : (column + 1) * len(values) // columns]
        level = (sum(share) / len(share) - low) / ((high - low) or 1)
        line += steps[max(0, min(len(steps) - 1, round(level * (len(steps) - 1))))]
    return line
