"""Small training scripts, put together by chance from the habits that real ones have.

Each script ends by adding a digest of its weights to results.csv. It tells of its steps in a file that
trainguard cannot see, and dies at the moments that the folder ../kills names, once each.
"""

import dataclasses
import random
import textwrap

EPOCHS, BATCHES = 5, 4

FOLDERS = {
    "fixed": 'out = f"out-{name}"\nos.makedirs(out, exist_ok=True)',
    "cleared": 'out = f"out-{name}"\nshutil.rmtree(out, ignore_errors=True)\nos.makedirs(out)',
    "cleared by a shell": 'out = f"out-{name}"\nsubprocess.run(["rm", "-rf", out])\nos.makedirs(out)',
    "emptied": 'out = f"out-{name}"\n'
    "os.makedirs(out, exist_ok=True)\n"
    'for old in Path(out).glob("*.*"):\n'
    "    old.unlink()",
    "new": 'out = f"out-{name}"\nassert not os.path.exists(out)\nos.mkdir(out)',
    "dated": 'out = f"runs/{name}-{datetime.datetime.now():%Y%m%d-%H%M%S%f}"\nos.makedirs(out)',
    "stamped": 'out = f"runs/{name}-{int(time.time())}"\nos.makedirs(out, exist_ok=True)',
    "numbered": 'out = next(f"runs/exp{n}" for n in range(99) if not Path(f"runs/exp{n}").exists())\n'
    "os.makedirs(out)",
    "counted": 'os.makedirs("runs", exist_ok=True)\n'
    "out = f\"runs/{len(glob.glob('runs/*')):03}\"\n"
    "os.mkdir(out)",
}

# What each does at the top, and with a row.
LOGS = {
    "truncated": ('a = open(f"{out}/a.csv", "w")\nprint("epoch,loss", file=a)', "print(row, file=a)"),
    "held open": (
        'b = open(f"{out}/b.log", "a", buffering=1)\nprint("begins", file=b)',
        "print(row, file=b)",
    ),
    "reopened": ("", 'with open(f"{out}/c.txt", "a") as c:\n    print(row, file=c)'),
    "with a heading": (
        'with open(f"{out}/d.csv", "w") as d:\n    print("epoch,loss", file=d)',
        'with open(f"{out}/d.csv", "a") as d:\n    print(row, file=d)',
    ),
    "logging": (
        'logger = logging.getLogger(name)\nlogger.addHandler(logging.FileHandler(f"{out}/e.log", "w"))',
        "logger.warning(row)",
    ),
    "read back": (
        "",
        'f = Path(out, "f.json")\n'
        "rows = json.loads(f.read_text()) if f.exists() else []\n"
        "f.write_text(json.dumps([*rows, row]))",
    ),
}

# Each writes the weights to `path`.
SAVES = {
    "torch": "torch.save(model.state_dict(), path)",
    "open file": 'with open(path, "wb") as file:\n    torch.save(model.state_dict(), file)',
    "pickle": 'with open(path, "wb") as file:\n    pickle.dump(big(model), file)',
    "numpy": 'with open(path, "wb") as file:\n    numpy.save(file, big(model))',
    "renamed": 'Path(path + ".tmp").write_bytes(big(model).tobytes())\nos.replace(path + ".tmp", path)',
    "native": "write_natively(path, big(model).tobytes())",
}

SERIES = {
    "every epoch": 'save(f"{out}/epoch{epoch}.ckpt")',
    "last": 'save(f"{out}/latest.ckpt")',
    "best": 'if epoch in (0, 2):\n    save(f"{out}/best.ckpt")',
    "rotated": 'save(f"{out}/kept{epoch}.ckpt")\n'
    "if epoch >= 2:\n"
    '    os.remove(f"{out}/kept{epoch - 2}.ckpt")',
    "in folders": 'os.mkdir(f"{out}/step-{epoch}")\nsave(f"{out}/step-{epoch}/model.ckpt")\n'
    'if epoch:\n    shutil.rmtree(f"{out}/step-{epoch - 1}")',
}

SCRIPT = """\
import ctypes, datetime, glob, hashlib, itertools, json, logging, os, pickle, random, shutil, signal
import subprocess, sys, time
from pathlib import Path
import numpy, torch

def big(model):
    return numpy.tile(model.weight.detach().numpy(), ({copies}, 1))

def write_natively(path, content):
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    file = ctypes.c_void_p(libc.fopen(path.encode(), b"wb"))
    libc.fwrite(content, ctypes.c_size_t(1), ctypes.c_size_t(len(content)), file)
    libc.fclose(file)

def tell(line):
    if "TRAINGUARD_ATTEMPT" in os.environ:
        story = ctypes.CDLL(None).open(b"../story", os.O_WRONLY | os.O_APPEND)
        os.write(story, f"{{line}}\\n".encode())
        os.close(story)

def perhaps_die(moment):
    for victim in ("job", "supervisor"):
        if os.path.exists(order := f"../kills/{{moment}}.{{victim}}"):
            os.remove(order)
            subprocess.run(["cp", "-a", ".", f"../left-at-{{moment}}"])
            tell(f"dies {{moment}}")
            if victim == "supervisor":
                os.kill(int(Path("../supervisor").read_text()), signal.SIGKILL)
                time.sleep(60)
            os.kill(os.getpid(), signal.SIGSEGV)

def train(name):
{top}
    torch.manual_seed(len(name))
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    data = torch.utils.data.DataLoader(torch.randn({batches}, 8))
    def save(path):
{save}
{start}
{hidden}
    perhaps_die(f"{{name}}-top-{{os.environ.get('TRAINGUARD_ATTEMPT')}}")
    for epoch in {epochs}:
        for index, batch in {batches_loop}:
            optimizer.zero_grad()
            step, drawn = epoch * {batches} + index + 1, {drawn}
            loss = (model(batch) - 1 - drawn * (step == {last_step})).pow(2).sum()
            loss.backward()
            optimizer.step()
            tell(f"step {{name}} {{step}}")
            row = f"{{step}},{{loss.item():.6f}}"
{each_step}
            perhaps_die(f"{{name}}-{{step}}")
{each_epoch}
        perhaps_die(f"{{name}}-epoch-{{epoch}}")
    digest = hashlib.sha256(model.weight.detach().numpy().tobytes()).hexdigest()
    with open("results.csv", "a") as results:
        print(name, digest, file=results)

for name in sys.argv[1].split(","):
    train(name)
"""

# How the script goes on after a failure: what it does before its loops, the two loops, and after each epoch.
RESUMES = {
    "Run": (
        'if os.environ.get("TRAINGUARD_ATTEMPT"):\n'
        "    import trainguard\n"
        "    run = trainguard.Run(model, optimizer)\n"
        "    epochs, numbered = run.epochs, run.enumerate\nelse:\n    epochs, numbered = range, enumerate",
        f"epochs({EPOCHS})",
        "numbered(data)",
        "",
    ),
    "its option": (
        "first = 0\nif len(sys.argv) > 2:\n    state = torch.load(sys.argv[2])\n"
        '    model.load_state_dict(state["model"]), optimizer.load_state_dict(state["optimizer"])\n'
        '    first = state["next"]',
        f"range(first, {EPOCHS})",
        "enumerate(data)",
        "state = dict(model=model.state_dict(), optimizer=optimizer.state_dict(), next=epoch + 1)\n"
        'torch.save(state, f"{name}-last.pt")',
    ),
    "a pickle of its own": (
        "first = 0\n"
        'if os.path.exists(f"{name}.pkl"):\n'
        '    *states, first = pickle.loads(Path(f"{name}.pkl").read_bytes())\n'
        "    model.load_state_dict(states[0]), optimizer.load_state_dict(states[1])",
        f"range(first, {EPOCHS})",
        "enumerate(data)",
        "state = model.state_dict(), optimizer.state_dict(), epoch + 1\n"
        'Path(f"{name}.pkl").write_bytes(pickle.dumps(state))',
    ),
    "from zero": ("", f"range({EPOCHS})", "enumerate(data)", ""),
}

# The two loops of a script that trainguard follows unasked, and what it does before them.
LOOPS = {
    "plain": ("", f"range({EPOCHS})", "enumerate(data)"),
    "counted": ("", f"itertools.islice(itertools.count(), {EPOCHS})", "zip(itertools.count(), data)"),
    "one long pass": (
        "def cycle():\n    while True:\n        yield from data\nbatches = cycle()",
        f"list(range({EPOCHS}))",
        f"((index, next(batches)) for index in range({BATCHES}))",
    ),
}

# State that no variable shows. Each has what makes it, and what each step draws from it. That first matters
# in the last step, long after the steps that a resume compares.
HIDDEN = {
    "none": ("", "0"),
    "generator": (
        "def sums(total=0):\n    while True:\n        yield (total := total + 1)\nmore = sums()",
        "next(more)",
    ),
    "default": ("def count(seen=[]):\n    seen.append(1)\n    return len(seen)", "count()"),
    "variable": (
        'os.environ["SEEN"] = ""',
        'os.environ.update(SEEN=os.environ["SEEN"] + "x") or len(os.environ["SEEN"])',
    ),
    "random": ("own = random.Random(1)", "own.random()"),
    "hash in C": ("native = hashlib.md5()", 'native.update(b"x") or native.digest()[0]'),
}
OPAQUE = {"hash in C"}


@dataclasses.dataclass
class Job:
    habits: dict
    script: str
    launch: str  # a shell script, or empty
    names: list
    options: list
    kills: list  # the names of files in ../kills


def block(lines, depth):
    return textwrap.indent("\n".join(filter(None, lines)) or "pass", "    " * depth)


def draw(seed):
    chance = random.Random(seed)
    resume = "unedited" if seed % 2 else chance.choice([*RESUMES, "Run", "Run"])
    takes_snapshots = resume in ("Run", "unedited")
    # A script that trainguard cannot resume is not restarted once it has called torch.save.
    saves = [
        way for way in SAVES if takes_snapshots or resume == "its option" or way not in ("torch", "open file")
    ]
    stages = chance.choice(["one", "shell", *(["sweep"] if takes_snapshots else [])])
    logs = chance.sample(sorted(LOGS), chance.randint(1, 4))
    habits = {
        "resume": resume,
        "stages": stages,
        "folder": chance.choice(sorted(FOLDERS)),
        "logs": {log: chance.choice(["step", "epoch"]) for log in logs},
        "save": chance.choice(saves),
        "series": chance.sample(sorted(SERIES), chance.randint(1, 3)),
        "copies": chance.choice([3, 50_000]),
    }
    habits["hidden"] = "none"
    if resume == "unedited":
        habits.update(loops=chance.choice(sorted(LOOPS)), hidden=chance.choice(sorted(HIDDEN)))
    start, epochs, batches_loop, checkpoint = RESUMES.get(resume) or (*LOOPS[habits["loops"]], "")
    script = SCRIPT.format(
        copies=habits["copies"],
        batches=BATCHES,
        top=block([FOLDERS[habits["folder"]], *(LOGS[log][0] for log in logs)], 1),
        save=block([SAVES[habits["save"]]], 2),
        start=block([start], 1),
        hidden=block([HIDDEN[habits["hidden"]][0]], 1),
        drawn=HIDDEN[habits["hidden"]][1],
        last_step=EPOCHS * BATCHES,
        epochs=epochs,
        batches_loop=batches_loop,
        each_step=block([LOGS[log][1] for log in logs if habits["logs"][log] == "step"], 3),
        each_epoch=block(
            [
                *(SERIES[series] for series in habits["series"]),
                *(LOGS[log][1] for log in logs if habits["logs"][log] == "epoch"),
                checkpoint,
            ],
            2,
        ),
    )
    names = ["a"] if stages == "one" else ["a", "bb"]
    launch = "".join(f'"$PYTHON" ../train.py {name} "$@"\necho {name} done >> stages.txt\n' for name in names)
    options = ["--snapshot-every", chance.choice([3, 7])] if takes_snapshots else ["--no-snapshots"]
    options += ["--resume-with", "{checkpoint}"] if resume == "its option" else []
    moments = [f"{names[-1]}-{step}" for step in range(2, EPOCHS * BATCHES)]
    moments += [f"{names[-1]}-epoch-{epoch}" for epoch in range(EPOCHS - 1)] + [f"{names[-1]}-top-2"] * 3
    # A script that has saved, and has no snapshot yet, has nothing to go on from.
    moments = (
        moments[options[1] + BATCHES : EPOCHS * BATCHES - 2] + moments[-5:]
        if resume == "unedited"
        else moments
    )
    chosen = dict.fromkeys([chance.choice(moments[:-3]), *chance.sample(moments, chance.randint(0, 2))])
    if resume == "Run" and habits["save"] in ("torch", "open file") and options[1] > BATCHES:  # nor has this
        early = {"a-epoch-0", *(f"a-{step}" for step in range(BATCHES + 1, options[1] + 1))}
        chosen = dict.fromkeys(f"a-{options[1] + 2}" if each in early else each for each in chosen)
    for epoch in range(EPOCHS):  # two crashes at one step would rightly be taken for a bug that always comes
        if f"{names[-1]}-{(epoch + 1) * BATCHES}" in chosen:
            chosen.pop(f"{names[-1]}-epoch-{epoch}", None)
    victims = ["job"] if resume == "unedited" else ["job", "job", "supervisor"]
    kills = [f"{moment}.{chance.choice(victims)}" for moment in chosen]
    return Job(habits, script, "set -e\n" + launch if stages == "shell" else "", names, options, kills)
