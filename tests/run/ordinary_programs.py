"""Ordinary programs, which must do the same watched as unwatched.

Each is a command and the files that it needs. `{python}` stands for the interpreter.
"""

from typing import NamedTuple


class Ordinary(NamedTuple):
    source: str = ""  # Of a.py.
    command: tuple[str, ...] = ("{python}", "a.py")
    files: tuple[tuple[str, str], ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    around: str = 'exec "$@"'  # A shell script that starts the command, or kernodeck, as "$@".


LOOK = """
import gc, json, sys, neighbour
print(ascii([sys.argv, sys.path, __name__, __file__, __spec__ and __spec__.name]))
print(gc.isenabled(), json.mine, sorted(globals()), sys.stdin.read())
"""
NEIGHBOURS = (("neighbour.py", ""), ("json.py", "mine = 1"))
SHELL = '#!/bin/sh\necho "$0 $1"\n"$2" a.py | tr a-z A-Z\nexit 4\n'
POOL = """
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("{}").Pool(2) as pool:
        print(pool.map(abs, [-1, -2]))
"""
HANDLES = """
import signal, sys, time
got = []
signal.signal(signal.SIG{0}, lambda *_: got.append(1))
for count in (1, 2):
    open(f"waits{{count}}", "w").close()
    while len(got) < count: time.sleep(0.01)
time.sleep(0.5); open("saved", "w").write(str(len(got)))
"""
UNTIL = "wait_for() { n=0; until [ -e $1 ] || [ $((n += 1)) = 400 ]; do sleep 0.05; done; }; "
SIGNALS_TWICE = '"$@" & for n in 1 2; do wait_for waits$n; kill -{0} $!; done; wait $!'
UPLOADS = "(until [ -e go ]; do sleep 0.05; done; echo uploading; echo > uploaded)"
THEN_GO = "; s=$?; echo > go; wait_for uploaded; exit $s"

PLAIN = {
    **{
        f"SIG{name} twice": Ordinary(
            HANDLES.format(name), around=UNTIL + SIGNALS_TWICE.format(name)
        )
        for name in ("TERM", "INT", "XCPU", "ALRM", "URG")
    },
    "SIGTERM for a shell script alone": Ordinary(
        command=("sh", "-c", f"{UPLOADS} & echo > waits; wait"),
        around=UNTIL + '"$@" > /dev/null & wait_for waits; kill $!; wait $! 2>&-' + THEN_GO,
    ),
    "what a failed script leaves running": Ordinary(
        command=("sh", "-c", f"setsid sh -c '{UPLOADS}' & exit 3"),
        around=UNTIL + '"$@" > /dev/null' + THEN_GO,
    ),
    "death by a real-time signal": Ordinary("import os; os.kill(os.getpid(), 40)"),
    "a closed stdout": Ordinary("print(1, flush=True); open('done', 'w')", around='"$@" >&-'),
    "nothing but closed streams": Ordinary(
        "import sys; print(1); open('done', 'w').write(str(sys.stdin))", around='"$@" >&- 2>&- <&-'
    ),
    "an output that is always full": Ordinary(
        command=(
            "sh",
            "-c",
            "for n in 1 2 3; do echo $n 2>&-; sleep 0.2; done; echo > done; exit 3",
        ),
        around='"$@" > /dev/full 2> /dev/null',
    ),
    "a reader that leaves": Ordinary(
        command=("yes",), around='("$@"; echo $? > status) | head -n 1'
    ),
    "fsync of an output that is a file": Ordinary(
        "import os; print(1, flush=True); os.fsync(1)",
        around='"$@" > log; s=$?; head -n 1 log; rm log; exit $s',
    ),
    "a cleaned temporary folder": Ordinary(
        "import os, subprocess, sys\nos.system('rm -r tmp/* 2>&-')\n"
        "subprocess.run([sys.executable, '-c', 'print(1)'])\nif os.fork(): print(os.wait()[1])",
        around='mkdir tmp; TMPDIR=$PWD/tmp "$@"',
    ),
    "its view of itself": Ordinary(LOOK, ("{python}", "a.py", "a b", "é\udcff", ""), NEIGHBOURS),
    "a module": Ordinary(LOOK, ("{python}", "-m", "a"), NEIGHBOURS),
    "the modules that are loaded": Ordinary(
        "import sys; print(sorted(set(sys.modules) - set(sys.builtin_module_names)))"
    ),
    "a one-liner": Ordinary(command=("{python}", "-c", "import sys; print(sys.argv); sys.exit(3)")),
    "a shell script": Ordinary("print('x')", ("./job.sh", "one", "{python}"), (("job.sh", SHELL),)),
    "no Python": Ordinary(command=("sh", "-c", "yes | head -n 2; cat > copy")),
    "its own sitecustomize": Ordinary(
        "import sitecustomize, sys; print(sitecustomize.__file__, sys.path[:2])",
        files=(("site/sitecustomize.py", "print('customized')"),),
        env=(("PYTHONPATH", "site"),),
    ),
    "a standard module hidden on PYTHONPATH": Ordinary(
        "import struct; print(struct.mine)",
        files=(("site/struct.py", "mine = 1"),),
        env=(("PYTHONPATH", "site"),),
    ),
    "an exception": Ordinary("def f(): raise KeyError('lr') from OSError(2, 'gone')\nf()"),
    "a syntax error": Ordinary("def broken(:"),
    "a frozen exception": Ordinary(
        "import dataclasses\n@dataclasses.dataclass(frozen=True)\n"
        "class Frozen(Exception):\n    why: int\nraise Frozen(1)"
    ),
    "its own excepthook": Ordinary(
        "import sys\nsys.excepthook = lambda *what: print('mine', what[1])\nraise ValueError(1)"
    ),
    "an exit with a message": Ordinary("import sys\ntry: 1 / 0\nexcept Exception: sys.exit('no')"),
    "an abrupt exit": Ordinary(
        "import os, pickle\nprint(pickle.loads(pickle.dumps(os._exit)) is os._exit, flush=True)\n"
        "try: 1 / 0\nexcept Exception: os._exit(7)"
    ),
    "threads and exit handlers": Ordinary(
        "import atexit, threading\natexit.register(print, 'at exit')\nprint(threading.active_count())\n"
        "main = threading.main_thread()\n"
        "threading.Thread(target=lambda: (main.join(), print('thread'))).start()"
    ),
    "a crash": Ordinary(
        "import ctypes, resource\nresource.setrlimit(4, (0, 0)); ctypes.string_at(0)"
    ),
    "a signal to itself": Ordinary(
        "import os, signal\nprint([signal.getsignal(n) for n in (1, 3, 10, 12, 13, 15, 23)], flush=True)\n"
        "os.kill(os.getpid(), signal.SIGTERM)"
    ),
    "a process group of its own": Ordinary("import os; os.setpgrp(); print('moved')"),
    "a file as stdin": Ordinary("import sys; sys.stdin.read(); sys.stdin.seek(0); print(input())"),
    "starting itself again": Ordinary(
        "import os, sys\nprint(os.getenv('AGAIN'), flush=True)\nif not os.getenv('AGAIN'):\n"
        "    os.environ['AGAIN'] = '1'; os.execv(sys.executable, sys.orig_argv)"
    ),
    "closing every descriptor": Ordinary(
        "import os\nos.closerange(3, 4096); os.chdir('/')\nprint(os.open(os.devnull, 0))"
    ),
    "a fork": Ordinary("import os\nif os.fork(): print(os.wait()[1])\nelse: raise SystemExit(2)"),
    "a forked pool": Ordinary(POOL.format("fork")),
    "a spawned pool": Ordinary(POOL.format("spawn")),
    "a failing child": Ordinary(
        "import subprocess, sys\nprint(subprocess.run([sys.executable, '-c', '1 / 0']).returncode)"
    ),
    "asyncio": Ordinary(
        "import asyncio\nasync def main():\n    child = await asyncio.create_subprocess_exec('true')\n"
        "    print(await child.wait())\nasyncio.run(main())"
    ),
    "bytes and files": Ordinary(
        "import os\nos.write(1, bytes(range(256)) * 2000); open('out', 'w').write(oct(os.umask(0)))"
    ),
}

# These share one process, because importing torch takes seconds.
WITH_TORCH = {
    "training": """
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.Linear(3, 1))
optimizer = torch.optim.Adam(model.parameters())
for batch in torch.utils.data.DataLoader(torch.randn(8, 3), 2, shuffle=True):
    model(batch).sum().backward(); optimizer.step()
print(model[0].weight.sum().item().hex(), torch.rand(1).item())
""",
    "jit.trace": "print(torch.jit.trace(net(), torch.ones(2)).graph)",
    "jit.script": "print(torch.jit.script(net()).code)",
    "fx": "print(torch.fx.symbolic_trace(net()).code)",
    "export": "print(torch.export.export(net(), (torch.ones(2),)).graph)",
    "compile": """
def show(graph, inputs): print([node.target for node in graph.graph.nodes][:3]); return graph
torch.compile(net(), backend=show, fullgraph=True)(torch.ones(2))
""",
    "vmap and grad": """
model = net()
print(torch.func.vmap(torch.func.grad(lambda x: model(x).sum()))(torch.ones(3, 2)))
""",
    "meta tensors": "net().to('meta')(torch.ones(2, device='meta')).sum().backward()",
    "checkpointing": """
from torch.utils.checkpoint import checkpoint
x = torch.ones(2, requires_grad=True)
checkpoint(net(), x, use_reentrant=True).sum().backward(); print(x.grad)
""",
    "pickle and copy": """
import copy, pickle
print(pickle.loads(pickle.dumps(torch.save)) is torch.save, copy.deepcopy(net()))
torch.save(net().state_dict(), 'weights'); print(torch.load('weights'))
""",
    "a caught exception": """
import traceback
try: net()(torch.ones(5))
except RuntimeError as error: print(vars(error)); traceback.print_exc()
""",
    "a warning for the caller": """
import warnings
class Warns(nn.Linear):
    def forward(self, x): warnings.warn('mind', stacklevel=4)
Warns(1, 1)(1)
""",
    "an alarm that raises": """
import signal
def ring(*_): raise TimeoutError
signal.signal(signal.SIGALRM, ring)
model = nn.Linear(1, 1)
for _ in range(20):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        while True: model(torch.ones(1))
    except TimeoutError: pass
print('rang')
""",
    "loader workers": """
print([b.tolist() for b in torch.utils.data.DataLoader(range(4), 2, num_workers=1)])
""",
}
TORCH_PRELUDE = """
import torch
from torch import nn
def net():
    layers = [nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1)]
    for parameter in nn.Sequential(*layers).parameters(): nn.init.ones_(parameter)
    return nn.Sequential(*layers)
"""
