"""Whether another user could decide what a discovered file does when we run it."""

import os
import stat
import sys
from collections.abc import Collection, Iterator
from functools import cache

MAX_LINKS = 40


def why_untrusted(paths: Collection[str]) -> str | None:
    """None if only we and root control these paths, the links in them and the folders above."""
    if sys.platform == "win32":
        return None  # Its access lists are not read.
    for part in dict.fromkeys(part for path in paths for part in parts(path)):
        try:
            status = os.lstat(part)
        except OSError:
            continue
        if status.st_uid not in (0, os.geteuid()):
            return f"another user owns {part}"
        # In a sticky folder such as /tmp, others can add files but not replace ours.
        harmless = stat.S_ISLNK(status.st_mode) or (
            status.st_mode & stat.S_ISVTX and part not in paths
        )
        shared = status.st_mode & stat.S_IWGRP and (_has_acl(part) or _has_others(status.st_gid))
        if not harmless and (shared or status.st_mode & stat.S_IWOTH):
            return f"other users can write to {part}"
    return None


def parts(path: str) -> Iterator[str]:
    """Every folder and link that the kernel passes on its way to the file."""
    waiting = [os.path.abspath(path)]
    for _ in range(MAX_LINKS):
        if not waiting:
            return
        part = waiting.pop()
        while part != os.path.dirname(part):
            yield part
            if os.path.islink(part):
                folder = os.path.realpath(os.path.dirname(part))
                waiting.append(os.path.normpath(os.path.join(folder, os.readlink(part))))
            part = os.path.dirname(part)


def _has_acl(path: str) -> bool:
    """With an access list, the group's bits stand for whoever it names."""
    try:
        return sys.platform == "linux" and "system.posix_acl_access" in os.listxattr(path)
    except OSError:
        return False


@cache
def _has_others(gid: int) -> bool:
    """Many systems give each user a group of their own, and let it write."""
    if sys.platform == "win32" or gid == 0:
        return False
    import grp
    import pwd

    try:
        group, me = grp.getgrgid(gid), pwd.getpwuid(os.geteuid())
    except KeyError:
        return True
    own = gid == me.pw_gid and group.gr_name == me.pw_name
    return not own or bool(set(group.gr_mem) - {me.pw_name, "root"})
