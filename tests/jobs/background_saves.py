"""A loop whose checkpoints are written in the background: background_saves.py SAVER RESUME DEATH

SAVER is thread, pool or process. RESUME is Run, torch or pickle. The first attempt dies after step DEATH.
The state of steps 4, 9, 14 and 19 is saved, in three parts that end two, three and four steps later.
"""

import json
import multiprocessing
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import faults

saver, resume, death = sys.argv[1], sys.argv[2], int(sys.argv[3])
is_first_attempt = os.environ.get("TRAINGUARD_ATTEMPT") == "1"
may_go_on, has_gone_on = multiprocessing.Semaphore(0), multiprocessing.Semaphore(0)
is_saving = threading.Event()
pool = ThreadPoolExecutor(1)


def save(state):
    staged, folder = Path(f"out/staged-{state['step']}"), Path(f"out/step-{state['step']}")
    if saver == "pool":
        staged.mkdir()
    has_gone_on.release(), may_go_on.acquire()
    staged.mkdir(exist_ok=True)
    if resume == "pickle":
        Path(staged, "model.pt").write_bytes(pickle.dumps(state))
    else:
        torch.save(state, staged / "model.pt")
    has_gone_on.release(), may_go_on.acquire()
    Path(staged, "about.json").write_text(json.dumps({"step": state["step"]}))
    staged.rename(folder)
    has_gone_on.release(), may_go_on.acquire()
    Path(f"{folder}-is-whole.json").write_text("true")
    with open("out/newest", "w") as newest:
        newest.write(folder.name)
    has_gone_on.release()


def hand_over(state):
    is_saving.set()
    if saver == "pool":
        pool.submit(save, state)
    else:
        start = threading.Thread if saver == "thread" else multiprocessing.get_context("fork").Process
        start(target=save, args=(state,), daemon=True).start()


def await_saver():
    assert has_gone_on.acquire(timeout=60), "the save has failed"


torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
os.makedirs("out", exist_ok=True)
steps = range(1, 24)
if resume == "Run" and "TRAINGUARD_CHANNEL" in os.environ:
    import trainguard

    steps = trainguard.Run(model, optimizer).batches(steps)
elif os.path.exists("out/newest"):
    path = Path("out", Path("out/newest").read_text(), "model.pt")
    loaded = pickle.loads(path.read_bytes()) if resume == "pickle" else torch.load(path)
    model.load_state_dict(loaded["model"])
    steps = range(loaded["step"] + 1, 24)
for step in steps:
    model(torch.full((4,), 1 / step)).square().sum().backward()
    optimizer.step(), optimizer.zero_grad()
    print(step, flush=True)
    if is_first_attempt and step == death:
        faults.kill()
    if step % 5 == 4:
        hand_over({"step": step, "model": {name: each.clone() for name, each in model.state_dict().items()}})
        await_saver()
    elif is_saving.is_set() and step % 5:
        may_go_on.release()
        await_saver()
