"""A small index in which `model` 1.0 needs a name that `hub` has since dropped.

Each release is a module's source, its requirements and the day on which it was published.
"""

from fixtures import package_index

OLD, NEW = "old = 1", "new = 1"
RELEASES = {
    "hub==0.9": ("", [], "2021-01-01"),
    "hub==1.0": (OLD, [], "2022-01-01"),
    "hub==1.0.1": (OLD, [], "2022-09-01"),
    "hub==1.1": (f"{OLD}; {NEW}", [], "2023-01-01"),
    **{f"hub==2.{minor}": (NEW, [], f"2024-0{minor + 1}-01") for minor in range(7)},
    "util==1.0": (OLD, [], "2022-01-01"),
    **{f"util==2.{minor}": (NEW, [], f"2024-0{minor + 1}-01") for minor in range(3)},
    "model==1.0": ("from hub import old\ndef fit(): pass", ["hub", "util"], "2022-03-01"),
    "model==2.0": ("from hub import new\ndef fit(): pass", ["hub>=2"], "2024-08-01"),
    # These have no later release.
    "legacy==1.0": ("from hub import old", ["hub", "util"], "2022-03-01"),
    "twofold==1.0": ("from hub import old\nfrom util import old", ["hub", "util"], "2022-03-01"),
    "late==1.0": ("import hub\ndef fit(): hub.old", ["hub"], "2022-03-01"),
    "mixed==1.0": (
        "from hub import old\nimport util\ndef fit(): util.old",
        ["hub", "util"],
        "2022-03-01",
    ),
    # The `adapter` of its time needs the `util` of that time, and a later one does not.
    "layered==1.0": ("from adapter import old", ["adapter", "util"], "2022-03-01"),
    "adapter==1.0": ("from util import old", ["util"], "2022-01-01"),
    "adapter==1.1": (OLD, ["util"], "2023-01-01"),
    "adapter==2.0": (NEW, ["util"], "2024-01-01"),
    # It fails inside `arrays`, with what `table` has made. An old `arrays` needs an old `table`.
    "chart==1.0": (
        "import table, arrays\narrays.read(table.kind)",
        ["table", "arrays"],
        "2022-03-01",
    ),
    "table==1.0": ("kind = 1", ["arrays"], "2022-01-01"),
    "table==2.0": ("kind = 'one'", ["arrays>=2"], "2024-01-01"),
    "arrays==1.0": ("read = lambda kind: int(kind)", [], "2022-01-01"),
    "arrays==2.0": ("read = lambda kind: int(kind)", [], "2024-01-01"),
    "silent==1.0": ("import hub\nassert 'old' in dir(hub)", ["hub", "util"], "2022-03-01"),
    "hopeless==1.0": ("from hub import never", ["hub"], "2022-03-01"),
    "einops==1.0": ("from hub import new", ["hub"], "2024-08-01"),  # A well-known name.
    "strict==1.0": ("", ["hub>=1.1"], "2023-02-01"),
    "plugin==1.0": ("", ["hub>=2"], "2024-02-01"),
    "suite==1.0": ("", ["hub"], "2022-03-01"),
    "suite==2.0": ("", ["hub>=2", "plugin"], "2024-03-01"),
    # Today's `studio` brings a well-known package, of which no release goes with an old `hub`.
    "pinned==1.0": ("from hub import old", ["hub", "studio"], "2022-03-01"),
    "studio==1.0": ("", ["hub"], "2022-01-01"),
    "studio==2.0": ("", ["hub>=2", "kernels"], "2024-03-01"),
    "kernels==1.0": ("", ["hub>=2"], "2024-02-01"),
    # The `core` of its time drags three more packages back.
    "wide==1.0": ("from core import old", ["core", "arm-a", "arm-b", "arm-c"], "2022-03-01"),
    "core==1.0": (OLD, [], "2022-01-01"),
    "core==2.0": (NEW, [], "2023-01-01"),
    "core==3.0": (NEW, [], "2024-01-01"),
    **{f"arm_{one}==1.0": ("", ["core"], "2022-01-01") for one in "abc"},
    **{f"arm_{one}==2.0": ("", ["core>=2"], "2024-01-01") for one in "abc"},
    "client==1.0": ("class Client:\n    def __init__(self, proxies): pass", [], "2022-01-01"),
    "client==2.0": ("class Client:\n    def __init__(self): pass", [], "2024-01-01"),
}


def about(pin):
    """The arguments of `package_index.distribution`."""
    (name, version), (source, requires, _) = pin.split("=="), RELEASES[pin]
    return name, version, {f"{name}/__init__.py": source}, requires


def add_to(folder):
    for pin in RELEASES:
        package_index.add_wheel(folder, *about(pin))


def publish(folder, dated=True):
    add_to(folder)
    days = {pin: day for pin, (_, _, day) in RELEASES.items()}
    package_index.publish_wheels(folder, days if dated else None)
    return folder.as_uri()
