"""Columns of text."""

from collections.abc import Sequence

import click

from kernodeck._formats.text import Style


def _width(cell: str) -> int:
    plain = click.unstyle(cell)
    if plain.isascii():
        return len(plain)
    from rich.cells import cell_len  # It is slow to import, and seldom needed.

    return cell_len(plain)


def table(titles: Sequence[str], rows: Sequence[Sequence[str]], style: Style) -> list[str]:
    """Nothing is cut: on a narrow terminal, a row wraps. Cells may be coloured."""
    lines = [[style.paint(title, bold=True) if title else "" for title in titles], *rows]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(line: Sequence[str]) -> str:
        cells = zip(line, widths, strict=True)
        return "  ".join(cell + " " * (width - _width(cell)) for cell, width in cells if width)

    return [f"  {padded(line)}".rstrip() for line in lines]
