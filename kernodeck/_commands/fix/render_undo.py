"""What an undo says: what it would do, and what it found when it compared the result."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from kernodeck._commands.fix.render import difference, rows
from kernodeck._fix import tree
from kernodeck._fix.packages import Difference
from kernodeck._fix.restore import Restoration
from kernodeck._formats.text import Style
from kernodeck._model.text import printable

MOST_OF_A_FOLDER = 10  # With more files than this, the folder is named in their place.


def proposal(
    packages: Sequence[Difference],
    needed: Mapping[str, str],
    manifests: Sequence[str],
    style: Style,
) -> str:
    table = [*map(difference, packages), *(("Restore", manifest) for manifest in manifests)]
    table = table or [("Restore", "the files that the fix replaced. No version changes.")]
    table += (("Keep", f"{name}, which {user} needs") for name, user in sorted(needed.items()))
    return "\n".join([style.paint("The undo", bold=True), *rows(table)])


def result(code: str, prefix: str, restoration: Restoration, style: Style) -> str:
    lines = [""]

    def add(sentences: str, paths: Sequence[str] = ()) -> None:
        lines.append(style.wrap(printable(sentences)))
        lines.extend(f"  {printable(name)}" for name in _names(paths))

    if restoration.lost:
        add(
            f"The fix of {code} is not wholly undone. These files in {prefix} have no saved copy, "
            "or the installer wrote into it. Reinstall the packages that own them:",
            restoration.lost,
        )
    if others := sorted(set(restoration.differing).difference(restoration.lost)):
        undone = "" if restoration.lost else f"The fix of {code} is undone. "
        add(
            f"{undone}These files in {prefix} are not as they were before it. They were added, "
            "removed or written to in the meantime, or a later package needs them:",
            others,
        )
    if not restoration.differing:
        add(f"The environment is as it was before the fix of {code}.")
    if restoration.moved_aside:
        add(
            "These files were in the way, and may hold work of yours. "
            f"They are now in {restoration.folder}:",
            restoration.moved_aside,
        )
    return "\n".join(lines)


def _names(paths: Sequence[str]) -> Iterator[str]:
    """The paths, less the folders that others lie in. Many of one package count as one."""
    folders = {parent for path in paths if not os.path.isabs(path) for parent in tree.parents(path)}
    groups = defaultdict(list)
    for path in paths:
        if path not in folders:
            around = () if os.path.isabs(path) else tree.parents(path)
            homes = [os.path.dirname(path), *filter(tree.is_in_site_packages, around)]
            groups[homes[-1]].append(path)
    for folder, members in groups.items():
        most = 2 if folder.endswith(".dist-info") else MOST_OF_A_FOLDER
        if len(members) > most and tree.is_in_site_packages(folder):
            yield f"{os.path.join(folder, '')} ({len(members):,} files)"
        else:
            yield from members
