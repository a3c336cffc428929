"""Go back to places in many kinds of loader, and print how each went, as JSON. It needs no supervisor."""

import io
import json
import os
import random
from pathlib import Path

import numpy as np
import torch
from torch.utils import data

from trainguard._state import loader_position, randomness
from trainguard._state.loader_position import Position

EPOCHS, SIZE, BATCH = 2, 22, 2


class Noisy(data.Dataset):
    def __init__(self):
        self.own = np.random.default_rng(5)

    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        with open("loads", "ab") as loads:
            loads.write(b".")
        return torch.tensor([index, random.random(), np.random.rand(), torch.rand(()), self.noise()])

    def noise(self):
        return self.own.random()


class Counting(Noisy):
    calls = 0

    def noise(self):
        self.calls += 1
        return self.calls


class Unseeded(Noisy):
    def noise(self):
        return random.SystemRandom().random()


class Stream(data.IterableDataset):
    def __iter__(self):
        return (torch.tensor([index, random.random()]) for index in random.sample(range(SIZE), SIZE))


class CountsEpochs(data.Sampler):
    def __init__(self):
        self.epoch = 0

    def __iter__(self):
        self.epoch += 1
        return iter(random.Random(self.epoch).sample(range(SIZE), SIZE))


class DrawsAsItGoes(data.Sampler):
    """It shares its generator with the loop, so its indices cannot be drawn again."""

    def __iter__(self):
        return (int(torch.randint(SIZE, ())) for _ in range(SIZE))


def loader(dataset=Noisy, **options):
    if "sampler" not in options and dataset is not Stream:
        options["shuffle"] = True
    return data.DataLoader(dataset(), BATCH, **options)


KINDS = {
    "shuffled": loader,
    "quick loop": loader,
    "own generator": lambda: loader(generator=torch.Generator().manual_seed(1)),
    "sampler that counts epochs": lambda: loader(sampler=CountsEpochs()),
    "workers": lambda: loader(num_workers=2, generator=torch.Generator().manual_seed(1)),
    "persistent": lambda: loader(num_workers=2, persistent_workers=True),
    "persistent, left early": lambda: loader(num_workers=2, persistent_workers=True),
    "hidden state": lambda: loader(Counting, num_workers=2),
    "sampler that draws as it goes": lambda: loader(
        sampler=DrawsAsItGoes(), num_workers=1, prefetch_factor=1
    ),
    "unseeded": lambda: loader(Unseeded),
    "iterable": lambda: loader(Stream),
    "iterable, workers": lambda: loader(Stream, num_workers=1),
    "list": lambda: [torch.tensor([index]) for index in range(11)],
}


def begin(kind, seed):
    for seeding in (random.seed, np.random.seed, torch.manual_seed):
        seeding(seed)
    return KINDS[kind]()


def train(kind, batches, first_epoch=0, before=0, keep=lambda epoch, made: None):
    """What the loop saw: each batch, and a number drawn as dropout would."""
    seen = []
    for epoch in range(first_epoch, EPOCHS):
        for batch in batches:
            seen.append((batch.tolist(), torch.rand(()).item()))
            if "left early" in kind and len(seen) + before == 7:
                break
            keep(epoch, len(seen))
        keep(epoch + 1, len(seen))
    return seen


def go(kind, first_epoch=0, before=0, saved=None):
    position, places, doubts, loads = Position(begin(kind, 9 if saved else 0)), [], [], 0
    if saved:
        saved = torch.load(io.BytesIO(saved))
        Path("loads").write_bytes(b"")
        randomness.restore(saved["random"])
        doubts, loads = position.restore(saved["position"]), os.path.getsize("loads") // BATCH

    def keep(epoch, made):
        buffer = io.BytesIO()
        torch.save({"position": position.state(), "random": randomness.capture()}, buffer)
        places.append((epoch, made, position.used, buffer.getvalue()))

    return train(kind, position, first_epoch, before, keep), places, doubts, loads


def check(kind):
    loader_position.SECONDS_BETWEEN_MARKS = 1e9 if kind == "quick loop" else 0
    bare = train(kind, begin(kind, 0))
    seen, places, _, _ = go(kind)
    report = {"unchanged": seen == bare, "resumes": []}
    between = next(place for place in places if place[2] == 0)
    for epoch, made, used, saved in (places[0], between, places[-2]):
        rest, later, doubts, loads = go(kind, epoch, made, saved)
        exact = rest == seen[made:]
        if later[4:]:  # and once more, from a place that the resumed loop kept
            epoch, more, _, saved = later[4]
            exact &= go(kind, epoch, made + more, saved)[0] == seen[made + more :]
        report["resumes"].append({"used": used, "exact": exact, "doubts": doubts, "loads": loads})
    return report


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps({kind: check(kind) for kind in KINDS}))
