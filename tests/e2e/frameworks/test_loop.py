"""A hand-written loop through trainguard.Run."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, JOBS, ROOT, first_steps, python, status, steps_by_attempt, trainguard

pytestmark = [pytest.mark.slow, pytest.mark.windows]

JOB = (sys.executable, JOBS / "loop_job.py")
STEPS_PER_EPOCH = 6


def alone(*command):
    """With the package, as pip would install it, but with no supervisor."""
    path = os.pathsep.join([str(ROOT / "python"), os.environ["PYTHONPATH"]])
    env = {**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, check=True).stdout


def survive_kills(count, device):
    """Each fifth kill is in the middle of a snapshot's copy. The rest come at a random time after a step."""
    chance = random.Random(8)
    steps = [7 * number + chance.randrange(3) for number in range(1, count + 1)]
    torn = steps[::5]
    faults = {
        "FAULTS": " ".join(f"torn-snapshot@{step}" for step in torn),
        "KILLS": " ".join(f"{step}:{chance.uniform(0, 0.04):.4f}" for step in steps if step not in torn),
    }
    epochs = steps[-1] // STEPS_PER_EPOCH + 3
    result = trainguard(
        "run", "--snapshot-every", 2, "--", *JOB, "out", epochs, device, env=faults, timeout=1500
    )
    assert result.returncode == 0, result.stderr
    assert "read the script" not in result.stderr and "may not be exact" not in result.stderr
    assert result.stdout == alone(*JOB, "plain", epochs, device)

    resumed = status()["attempts"][1:]
    assert len(resumed) == count and any(attempt["compared_steps"] for attempt in resumed)
    assert all(each["resume"] == ("exact" if each["compared_steps"] else "confirmed") for each in resumed)
    assert first_steps("out") == [1] + [attempt["resumed_from_step"] + 1 for attempt in resumed]
    made = steps_by_attempt("out")
    assert all(0 <= before[-1] + 1 - after[0] <= 4 for before, after in zip(made, made[1:]))
    assert any(attempt["resumed_from_step"] % STEPS_PER_EPOCH for attempt in resumed)


@pytest.mark.posix
@pytest.mark.parametrize("kills", [5, pytest.param(50, marks=pytest.mark.thorough)])
def test_loop_killed_at_random_moments_ends_as_if_undisturbed(kills):
    survive_kills(kills, "cpu")


@pytest.mark.gpu
def test_loop_on_a_gpu_ends_as_if_undisturbed(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    survive_kills(3, "cuda")


def test_inference_goes_on_where_it_was_and_writes_each_line_once():
    job = python("""
        import torch, trainguard
        from faults import record_step
        torch.manual_seed(0)
        model = torch.nn.Linear(1, 1)
        with open("answers.txt", "a") as answers, torch.no_grad():
            print("heading", file=answers)
            run = trainguard.Run(answers, total=0.0, scores=[])
            for index, batch in run.enumerate(torch.utils.data.DataLoader(torch.arange(20.0)), 1):
                answer = model(batch).item() + torch.rand(1).item()
                print(index, answer, file=answers, flush=True)
                run.total += answer
                run.scores.append((7 - batch).sqrt())  # a metric's NaNs poison no snapshot
                record_step(".", index)
        print(run.total, run.scores)
    """)
    result = trainguard("run", "--snapshot-every", 5, "--", *job, env={"FAULTS": "kill@3:now kill@13:now"})
    assert result.returncode == 0, result.stderr
    assert first_steps(".") == [1, 1, 11]
    answers = Path("answers.txt").read_text()
    Path("answers.txt").unlink()
    assert result.stdout == alone(*job) and answers == Path("answers.txt").read_text()


@pytest.mark.oldest
def test_what_would_spoil_a_resume_is_said():
    Path("job.py").write_text("""if True:
        import torch, trainguard
        from faults import record_step
        model = torch.nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        run = trainguard.Run(model, optimizer)
        for epoch in run.epochs(3):
            torch.save(model.state_dict(), "top.pt")
            for index, batch in enumerate(run.batches(list(torch.ones(4, 1)))):
                model(batch).backward()
                optimizer.step()
                record_step(".", 4 * epoch + index + 1)
            scheduler.step()
    """)
    result = trainguard(
        "run", "--snapshot-every", 1, "--", sys.executable, "job.py", env={"FAULTS": "kill@7"}
    )
    assert result.returncode == 0, result.stderr
    assert first_steps(".") == [1, 5] and status()["attempts"][1]["resume"] == "approximate"
    for words in (
        "run.enumerate(loader)",
        "was not given `scheduler`",
        "saved a file",
    ):
        assert words in result.stderr


def test_run_refuses_what_it_could_not_restore_and_puts_the_rest_back_in_place():
    job = python("""
        import collections, io, pytest, torch, trainguard, types
        from trainguard._state.tracked import Kept
        with pytest.raises(TypeError, match="argument 2 .float. in place"):
            trainguard.Run([], 0.5)
        with pytest.raises(AttributeError, match="another name"):
            trainguard.Run(epochs=10)

        def make():
            stopper = types.SimpleNamespace(best=None, check=lambda: 0)
            containers = collections.Counter(), collections.deque(maxlen=2), set()
            return stopper, {"net": torch.nn.Linear(1, 1)}, *containers
        before, after = make(), make()
        kept, net = Kept(before, {}), after[1]["net"]
        before[0].best = torch.nn.Linear(2, 2)
        before[2].update("aab"), before[3].extend([1, 2, 3]), before[4].add(7)
        buffer = io.BytesIO()
        torch.save(kept.get(), buffer)
        Kept(after, {}).set(torch.load(io.BytesIO(buffer.getvalue()), weights_only=False))
        assert after[1]["net"] is net and torch.equal(net.weight, before[1]["net"].weight)
        assert torch.equal(after[0].best.weight, before[0].best.weight) and after[2:] == before[2:]
        print("checked")
    """)
    assert alone(*job) == "checked\n"


SHAPES = """
import itertools, random, time, torch, trainguard, types
from tqdm import tqdm
from trainguard._state import tracked

model, average, teacher = (torch.nn.BatchNorm1d(1) for _ in range(3))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
scheduler = torch.optim.lr_scheduler.CyclicLR(optimizer, 0.1, 0.2)
scaler, unused_scaler = torch.amp.GradScaler("cpu"), torch.amp.GradScaler("cpu", enabled=False)
history, outputs, mixing, data = [], [], random.Random(0), itertools.count()
real = trainguard.Run(model, optimizer, scheduler, history, step=0)
real._loop = object()
from trainguard._loop import untracked
kept = tracked.Kept((model, optimizer, scheduler, history), vars(real))
strays, answers = untracked.Strays(kept), []

def batches():
    frames = untracked.askers()
    answers.append(untracked.can_skip(frames))
    strays.look_at(frames[-1])
    yield torch.ones(2, 1)
run = types.SimpleNamespace(batches=batches, enumerate=batches)

def train(self, step=0, best=0, hidden=0, running=0, losses=[], loss=0, size=1, group=None, end=0):
    for x in tqdm(run.enumerate(), disable=True):
        for group in optimizer.param_groups:
            group["lr"] = step / 100
        hidden = model(x + hidden).detach() * mixing.random() * next(data) * size
        loss = (model(x) - teacher.eval()(x)).sum()
        unused_scaler.scale(scaler.scale(loss)).backward()
        average.load_state_dict(model.state_dict())
        time.sleep(0 * end)
        end = time.time()
        step += 1
        self.count += 1
        real.step += 1
        running += loss.item()
        losses.append(loss.item()), history.append(1), outputs.append(1)
        if loss < best:
            best = loss
        if step == 5:
            size = 2
    mean = running / len(losses)
    print(mean, file=open("means", "w"))
    kept_too, lost = strays.get()
    print(*sorted(name.split()[1] for name in kept_too), '|', *lost)
    return outputs, self.count
train(types.SimpleNamespace(count=0))
print(*sorted(strays.changed([])))

bar = enumerate(tqdm(run.batches(), disable=True))
for _ in bar: pass
for _ in zip(run.enumerate(), data): pass
for _ in itertools.islice(run.batches(), 5): pass
[x for x in run.batches()]
loader = run.batches()
for _ in loader: pass
print(*answers)

state = torch.load((torch.save(kept.get(), "state.pt"), "state.pt")[1], weights_only=False)
gradient = model.bias.grad.clone()
kept.set(state), model.zero_grad(set_to_none=False), kept.set(state)
print(gradient.item() != 0 and model.bias.grad.equal(gradient))
"""


def test_what_a_loop_carries_outside_run_is_found_and_a_state_can_be_restored_twice(monkeypatch):
    [library] = BUILD.glob("lib/trainguard/*trainguard." + ("dll" if os.name == "nt" else "so"))
    monkeypatch.setenv("TRAINGUARD_LIBRARY", str(library))
    Path("shapes.py").write_text(SHAPES)
    assert alone(sys.executable, "shapes.py").splitlines() == [
        "best hidden losses outputs running self.count size step | data",
        "average mixing scaler",
        "True False False False False True",
        "True",
    ]
