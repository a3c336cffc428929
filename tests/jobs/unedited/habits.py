"""Keep state in the places that no framework saves. Usage: habits.py WAY [HABIT]

A HABIT adds something that a restart cannot have.
"""

import collections
import copy
import dataclasses
import enum
import itertools
import random
import sys
import types
from pathlib import Path
from typing import ClassVar

import numpy
import torch
from kills import digest, stepped
from torch import nn

HABIT = "".join(sys.argv[2:])
Memory = collections.namedtuple("Memory", "step seen")
Phase = enum.Enum("Phase", "WARM MAIN", module=__name__)
ZERO, PHASES = torch.zeros(()), [{"weight": 1.0}, {"weight": 2.0}]

torch.manual_seed(0)
data = [{"inputs": torch.randn(4)} for _ in range(8)]


class Counting(nn.Linear):
    """A layer with a private counter, and with a buffer that its state_dict leaves out."""

    calls = 0

    def __init__(self):
        super().__init__(4, 4)
        self._warmth = 0.0
        self.register_buffer("mean", torch.zeros(4), persistent=False)

    def forward(self, inputs):
        self.calls += 1
        if self.calls % 3 == 1:
            self.register_buffer("table", torch.arange(self.calls), persistent=False)
        self._warmth += 0.1
        self.mean = self.mean.lerp(inputs.mean(0), 0.5)
        return super().forward(inputs - self.mean) * self._warmth / len(self.table)


class Average:
    """It changes its tensors through `.data`, which leaves no trace in their versions."""

    def __init__(self, weights):
        self.weights = list(weights)
        self.shadows = [weight.detach().clone() for weight in self.weights]
        self.flat = [shadow.view(-1) for shadow in self.shadows]

    def update(self):
        for shadow, weight in zip(self.shadows, self.weights):
            shadow.data.lerp_(weight.data, 0.1)


@dataclasses.dataclass
class Level:
    weight: float


class Queue(collections.deque):
    pass


class Ring:
    """Its count says which of its objects are there."""

    def __init__(self):
        self.count, self.levels = 0, []

    def add(self, weight):
        if self.count == 0:
            self.first = Level(weight)
        self.levels.append(Level(weight))
        self.count += 1
        self.first.weight += self.levels[self.count // 2].weight
        return self.first.weight


class Habits:
    shared: ClassVar = []

    def __init__(self):
        self.average, self.teacher = Average(network.parameters()), copy.deepcopy(network[2])
        self.scale = nn.Parameter(torch.ones(()))
        self.optimizer = torch.optim.Adam([self.scale], 0.1)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)
        self.generators = random.Random(1), numpy.random.default_rng(2), torch.Generator().manual_seed(3)
        self.recent, self.array = collections.deque(maxlen=3), numpy.zeros(2)
        self.sums = collections.defaultdict(lambda: collections.defaultdict(float))
        self.bag = {"inner": types.SimpleNamespace(count=0)}
        self.phase, self.word, self.seen = Phase.WARM, "first", set()
        self.total = self.zero = ZERO
        self.now = self.easy = Level(1)
        self.hard, self.ring, self.queue, self.settings = Level(2), Ring(), Queue(), PHASES[0]
        self.measure, self.best, self.is_early = nn.functional.mse_loss, torch.tensor(9.0), True
        self.spread = numpy.broadcast_to(self.array, (2, 2)), self.average.shadows[1].expand(2, -1)
        self.weights = (each for each in ())
        self.hub_token = "hf_first_secret"
        self.is_open, self.file = False, None
        self.supply = itertools.count() if HABIT == "iterator" else None

    def step(self, step):
        """Return a number that depends on all of the state."""
        self.average.update()
        self.teacher.weight.data.lerp_(network[2].weight.data, 0.2)
        self.optimizer.zero_grad()
        (self.scale - 3).square().backward()
        self.optimizer.step()
        self.schedule.step()
        python, arrays, tensors = self.generators
        drawn = python.random() + arrays.random() + torch.rand((), generator=tensors).item()
        self.recent.append(Memory(step, torch.tensor(drawn)))
        self.array += step
        self.sums[step % 2][step % 3] += drawn
        self.bag["inner"].count += 1
        self.seen.add(step)
        self.total = self.total + 1
        self.hub_token = "hf_later_secret"
        if step == 3:
            self.phase, self.word = Phase.MAIN, "second"
            self.now, self.settings, self.measure = self.hard, PHASES[1], nn.functional.l1_loss
            network[1].p = 0.3
            del self.is_early
        self.queue.append(step)
        self.shared.append(step)
        self.best = numpy.float64(step)
        self.guess = torch.distributions.Normal(self.total, 1)
        drawn += self.ring.add(drawn) + self.guess.mean.item()
        if step == 4 and HABIT == "network":
            self.late = nn.Linear(1, 1)
        if HABIT == "file":
            if not self.is_open:
                self.is_open, self.file = True, Path("file.txt").open("a")  # noqa: SIM115
            print(step, file=self.file)
        return drawn + self.scale.item() + self.teacher.weight.sum().item()

    def __repr__(self):
        shown = [self.average.flat, self.recent, self.array, self.bag, self.phase, self.word, self.seen]
        shown += [self.now, self.easy, self.queue, self.shared, self.settings, PHASES, self.measure.__name__]
        shown += [self.best, hasattr(self, "is_early")]
        return repr([*shown, [*map(dict, self.sums.values())], self.total, self.zero]).replace("\n", "")


network = nn.Sequential(Counting(), nn.Dropout(0.0), nn.Linear(4, 1))


def with_trainer():
    import transformers

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, inputs):
            return network(inputs)

    class Own(transformers.Trainer):
        def compute_loss(self, model, inputs, **others):
            self._factor += self.habits.step(self.state.global_step + 1)
            return model(**inputs).square().mean() * self._factor * (1 + flags.is_warm)

        def _load_optimizer_and_scheduler(self, checkpoint):
            super()._load_optimizer_and_scheduler(checkpoint)

    class Flags(transformers.TrainerCallback):
        def __init__(self):
            self.is_warm = False

        def on_train_begin(self, *_, **others):
            self.is_warm = True

        def on_step_end(self, args, state, control, **others):
            self.is_warm &= state.global_step < 2
            stepped(state.global_step)

    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "remove_unused_columns": False}
    arguments = transformers.TrainingArguments(
        "out", per_device_train_batch_size=2, num_train_epochs=4, learning_rate=0.01, save_steps=5, **quiet
    )
    trainer = Own(Model(), arguments, train_dataset=data, callbacks=[flags := Flags()])
    trainer.habits, trainer._factor = Habits(), 0.0
    trainer.train()
    return trainer.habits


def with_lightning():
    import lightning

    class Data(lightning.LightningDataModule):
        def __init__(self):
            super().__init__()
            self.served = 0

        def train_dataloader(self):
            return torch.utils.data.DataLoader(data, 2)

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.hparams.decay, self._rates = 1.0, [1, 2] if HABIT == "used up" else []
            self.network, self._habits, self._factor, self.is_warm = network, Habits(), 0.0, False

        def configure_optimizers(self):
            self.optimizer = torch.optim.AdamW(self.parameters(), 0.01)
            return self.optimizer

        def on_train_start(self):
            self.is_warm, self.made_by_hook = True, Average(self.parameters())
            self.loose = torch.zeros((), requires_grad=True)
            self.own_optimizer = torch.optim.SGD([self.loose], 0.1, momentum=0.5)
            self.aliases = list(network[2].state_dict().values())

        def on_train_epoch_start(self):
            if HABIT == "used up" and self.current_epoch < 2:
                self._rates.pop()

        def training_step(self, batch):
            self.trainer.datamodule.served += 1
            self.made_by_hook.update()
            self.own_optimizer.zero_grad()
            (self.loose - 1).square().backward()
            self.own_optimizer.step()
            self._factor += self.loose.item()
            self.hparams.decay *= 0.9 + self.aliases[0].sum().item() / 100
            self._factor += (
                self._habits.step(self.global_step + 1) + self.made_by_hook.shadows[0].sum().item()
            )
            factor = self._factor * self.hparams.decay * (1 + self.is_warm) / self.trainer.datamodule.served
            return network(batch["inputs"]).square().mean() * factor

        def on_train_batch_end(self, *_):
            self.is_warm &= self.global_step < 2
            stepped(self.global_step)

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    lightning.Trainer(max_epochs=4, accelerator="cpu", **quiet).fit(model := Model(), Data())
    return model._habits


habits = globals()[f"with_{sys.argv[1]}"]()
stepped(99)
print(digest(network), habits)
