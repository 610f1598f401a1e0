"""What a 64-bit ELF or PE library needs and what it provides. A damaged one raises ValueError."""

from __future__ import annotations

import mmap
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

DT_NEEDED, STB_WEAK = 1, 2
PE_64, BY_ORDINAL = 0x20B, 1 << 63


class Binary:
    """The file is mapped, so only the pages of its tables are read from the disk."""

    sections: dict[bytes, range]  # Where each lies in the file.

    def __init__(self, data: mmap.mmap) -> None:
        self.data = data

    def unpack(self, layout: str, at: int) -> tuple[Any, ...]:
        if not 0 <= at <= len(self.data) - struct.calcsize("<" + layout):
            raise ValueError("a table lies outside the file")
        return struct.unpack_from("<" + layout, self.data, at)

    def text(self, at: int) -> bytes:
        end = self.data.find(b"\0", at) if 0 <= at < len(self.data) else -1
        if end < 0:
            raise ValueError("a name lies outside the file")
        return self.data[at:end]

    def libraries(self) -> list[str]:
        """The names of those that must load with it."""
        raise NotImplementedError

    def imports(self) -> set[bytes]:
        """The symbols without which it does not load."""
        raise NotImplementedError

    def exports(self) -> set[bytes]:
        raise NotImplementedError


class Elf(Binary):
    def __init__(self, data: mmap.mmap) -> None:
        super().__init__(data)
        table, size, count, of_names = self.unpack("Q10xHHH", 0x28)
        headers = [self.unpack("I20xQQ", table + number * size) for number in range(count)]
        names = self.unpack("24xQ", table + of_names * size)[0]
        self.sections = {self.text(names + name): range(at, at + n) for name, at, n in headers}
        if not {b".dynamic", b".dynsym", b".dynstr"} <= set(self.sections):
            raise ValueError("it has no table of symbols")
        self._names = self.sections[b".dynstr"].start

    def _rows(self, section: bytes, layout: str) -> Iterator[tuple[Any, ...]]:
        place = self.sections[section]
        if place.stop > len(self.data) or len(place) % struct.calcsize(layout):
            raise ValueError("a table is cut off")
        return struct.iter_unpack(layout, self.data[place.start : place.stop])

    def libraries(self) -> list[str]:
        needed = (value for tag, value in self._rows(b".dynamic", "<qQ") if tag == DT_NEEDED)
        return [self.text(self._names + name).decode("ascii", "replace") for name in needed]

    def imports(self) -> set[bytes]:
        return {
            self.text(self._names + name)
            for name, kind, section in self._rows(b".dynsym", "<IBxH16x")
            if name and not section and kind >> 4 != STB_WEAK
        }

    def exports(self) -> set[bytes]:
        symbols = self._rows(b".dynsym", "<IBxH16x")
        return {self.text(self._names + name) for name, _, section in symbols if section}


class Pe(Binary):
    def __init__(self, data: mmap.mmap) -> None:
        super().__init__(data)
        start = self.unpack("I", 0x3C)[0]
        count, optional_size, kind = self.unpack("6xH12xH2xH", start)
        if kind != PE_64:
            raise ValueError("it is not for 64-bit Windows")
        self._exports, self._imports = self.unpack("I4xI", start + 136)
        table = start + 24 + optional_size
        self._headers = [self.unpack("8s4xIII", table + 40 * number) for number in range(count)]
        self.sections = {name.rstrip(b"\0"): range(at, at + n) for name, _, n, at in self._headers}

    def _place(self, address: int) -> int:
        """Where an address of the loaded library lies in the file."""
        for _, start, size, at in self._headers:
            if start <= address < start + size:
                return int(at + address - start)
        raise ValueError("an address lies in no section")

    def _until_zero(self, layout: str, address: int) -> Iterator[tuple[Any, ...]]:
        at = self._place(address) if address else None
        while at is not None and any(self.unpack(layout, at)):
            yield self.unpack(layout, at)
            at += struct.calcsize("<" + layout)

    def libraries(self) -> list[str]:
        names = (name for _, name in self._until_zero("I8xI4x", self._imports))
        return [self.text(self._place(name)).decode("ascii", "replace") for name in names]

    def imports(self) -> set[bytes]:
        return {
            self.text(self._place(entry) + 2)
            for table, _ in self._until_zero("I8xI4x", self._imports)
            for (entry,) in self._until_zero("Q", table)
            if not entry & BY_ORDINAL
        }

    def exports(self) -> set[bytes]:
        count, table = (
            self.unpack("24xI4xI", self._place(self._exports)) if self._exports else (0, 0)
        )
        names = self.unpack(f"{count}I", self._place(table)) if count else ()
        return {self.text(self._place(name)) for name in names}


def read(path: str) -> Binary:
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if data[:6] == b"\x7fELF\x02\x01":
        return Elf(data)
    if data[:2] == b"MZ":
        return Pe(data)
    raise ValueError("its format is not known")
