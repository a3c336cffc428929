"""Take a snapshot of each kind of state, and put it back into a fresh copy. Print how each came back.

A case returns a function that makes one step and gives its result. All the state is in that function's
closure.
"""

import array
import collections
import concurrent.futures
import contextvars
import csv
import ctypes
import dataclasses
import enum
import functools
import gzip
import hashlib
import heapq
import io
import itertools
import json
import logging
import multiprocessing
import pickle
import queue
import random
import sqlite3
import sys
import threading
import time
import types
import weakref
import zlib
from pathlib import Path

import numpy as np
import torch

from trainguard._follow import bulk, classify, graph, restore, settings, slots, state
from trainguard._state import randomness

CASES = {}


def case(make):
    CASES[make.__name__] = make


def taking(name, make):
    """Add a case whose step takes the next item of an iterator."""
    CASES[name] = lambda: functools.partial(next, iter(make()))


def walk(steps, start=0, *more, scale=1, **others):
    position = start
    for step in steps:
        position += step * scale + len(more) + len(others)
        yield position
        if step % 5 == 0:
            yield from (position + each for each in range(3))


def lines_of(opener, name):
    with opener(name, "wt") as file:
        file.writelines(f"{number},é{'x' * 300}\r\n" for number in range(200))
    return opener(name, "rt")


taking("generator", lambda: walk(range(999), 5, 1, 2, scale=2, other=3))
taking("generator_expression", lambda: (random.random() + each for each in itertools.count(0.5, 2)))
taking(
    "wrappers",
    lambda: enumerate(zip(map(abs, range(999)), filter(None, "abc" * 99), reversed(range(999))), 3),
)
taking(
    "itertools",
    lambda: itertools.islice(itertools.chain([1, 2], itertools.cycle(walk(range(4)))), 1, None, 2),
)
taking("dict_items", lambda: {number: [number] for number in range(200)}.items())
taking("set_members", lambda: set(range(200)))
taking("called", lambda: iter(itertools.count().__next__, None))
taking("text_file", lambda: lines_of(open, "lines.txt"))
taking("csv_rows", lambda: csv.reader(lines_of(open, "lines.csv")))
taking("packed_file", lambda: lines_of(gzip.open, "lines.gz"))
taking("tensor_rows", lambda: (each.item() for each in torch.randperm(200)))
taking("array_rows", lambda: (int(each) for each in np.random.permutation(200)))
taking(
    "loader", lambda: (each.tolist() for each in torch.utils.data.DataLoader(range(5000), 2, shuffle=True))
)


@case
def generators_made_late():
    held = {}

    def step():
        if (item := next(held.get("walk", iter(())), None)) is None:
            held["walk"] = walk(random.sample(range(50), 9), random.random())
        return item

    return step


@case
def containers():
    counts, groups, recent, heap = (
        collections.Counter(),
        collections.defaultdict(list),
        collections.deque(maxlen=3),
        [],
    )
    ordered, seen = collections.OrderedDict.fromkeys(range(4)), set()

    def step():
        number = random.randrange(4)
        counts[number] += 1
        groups[number, "key"].append(recent)
        recent.append(number)
        ordered.move_to_end(number)
        seen.add(frozenset([number, len(seen) % 7]))
        heapq.heappush(heap, (random.random(), len(heap)))
        return repr((counts, groups, ordered, heap[0], len(seen)))

    return step


class Phase(enum.Enum):
    EARLY, LATE = 1, 2


@dataclasses.dataclass(frozen=True)
class Key:
    name: int


class Slotted:
    __slots__ = ("first", "second")


class Attributes(dict):
    def __init__(self):
        self.__dict__ = self


Pair = collections.namedtuple("Pair", "left right")


@case
def objects():
    class Local:
        pass

    table, holder, local = {}, types.SimpleNamespace(count=0), threading.local()

    def step():
        holder.count += 1
        table[Key(holder.count % 5)] = made = Slotted()
        made.first = Pair(Phase(1 + holder.count % 2), Local())
        made.first.right.back, local.last = (
            weakref.ref(made.first.right),
            getattr(local, "last", 0) + holder.count,
        )
        holder.both, holder.call = Attributes(), functools.partial(divmod, holder.count)
        holder.both.count = holder.count
        pairs = [each.first for each in table.values()]
        return repr(
            (list(table), [(each.left, each.right.back() is each.right) for each in pairs], local.last)
        )

    return step


@case
def frozen_sets():
    held = [frozenset([int, np.dtype("int8"), np.dtype("uint8"), torch.int8, Key(1), *range(0, 800, 8)])]

    def step():
        held[0] = frozenset([*held[0], "x" * len(held[0])]) - {8 * len(held[0])}
        return len(held[0])

    return step


@case
def closures():
    calls = []

    def step(memory=[]):  # noqa: B006
        total = random.random()

        def add(more):
            nonlocal total
            total += more
            return total

        calls.append(add)
        memory.append(1)
        step.count = getattr(step, "count", 0) + 1
        return [each(1) for each in calls], len(memory), step.count

    return step


@case
def code_loaded_by_hand():
    source, module, variables = (
        "n = 0\ndef count():\n    global n\n    n += 1\n    return n",
        types.ModuleType("loose"),
        {},
    )
    exec(source, vars(module)), exec(source, variables)
    count = variables["count"]
    return lambda: (module.count(), count())


@case
def views():
    numbers, bank = np.zeros((400, 4)), torch.zeros(8, 4)
    held = types.SimpleNamespace(
        row=numbers[0], column=bank[:, 0], shared=bank.numpy(), boxes=np.empty(2, object)
    )

    def step():
        held.row += 1
        held.column.data.add_(1)
        held.shared[1] *= 1.5
        held.boxes[0] = [held.boxes[1], held.row.sum()]
        held.boxes[1] = numbers.sum()
        held.row, held.column = numbers.T[:, random.randrange(400)], bank[:, random.randrange(4)]
        return numbers.sum(), bank.tolist(), held.boxes[0]

    return step


@case
def generators_of_numbers():
    own = [random.Random(1), np.random.default_rng(2), np.random.RandomState(3), torch.Generator()]

    def step():
        own.append(np.random.Generator(np.random.Philox(own[0].randrange(99))))
        return own[1].random(), own[2].randn(), torch.rand(1, generator=own[3]).item(), own[4].random()

    return step


@case
def natives_that_pickle():
    text, numbers, raw, sparse = io.StringIO(), array.array("d"), bytearray(), [torch.eye(3).to_sparse()]
    rows, shared, variable = csv.writer(text), multiprocessing.Value("i"), contextvars.ContextVar("count")

    def step():
        shared.value += 1
        variable.set(variable.get(0) + 2)
        rows.writerow([shared.value])
        numbers.append(len(raw))
        raw.append(1)
        sparse[0] = sparse[0] * 1.1
        return text.getvalue(), sum(numbers), sparse[0].to_dense().sum().item(), variable.get()

    return step


@case
def logs_in_turn():
    held = {"log": open("log-0.txt", "w"), "steps": 0}  # noqa: SIM115

    def step():
        held["steps"] += 1
        if held["steps"] == 3:
            held["log"] = open("log-1.txt", "w")  # noqa: SIM115
        return held["log"].name

    return step


@case
def made_on_first_use():
    held = {}

    def step():
        if not held:
            held.update(pool=concurrent.futures.ThreadPoolExecutor(1), text=io.StringIO())
            held["rows"] = csv.writer(held["text"], delimiter=";")
        held["rows"].writerow([1, held.get("done") and held["done"].result()])
        held["done"] = held["pool"].submit(abs, random.random())
        while not classify.Executor.is_idle(held["pool"]):
            time.sleep(0.001)
        return held["text"].getvalue()

    return step


@case
def scripted_and_growing_models():
    script = getattr(torch.jit, "script", lambda layer: layer)
    model = torch.nn.Sequential(
        script(torch.nn.BatchNorm1d(2)), torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2))
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.5)

    def step():
        if random.random() < 0.2:
            model.append(torch.nn.Linear(2, 2))
            optimizer.add_param_group({"params": model[-1].parameters()})
            model[1].bias.requires_grad_(not model[1].bias.requires_grad)
        model(torch.randn(4, 2)).square().mean().backward()
        optimizer.step()
        return [each.tolist() for each in model.state_dict().values()]

    return step


@case
def large_and_still():
    samples = [{"index": number, "tokens": [number]} for number in range(3000)]
    paths, pixels, held = [(f"{number:0200}", number) for number in range(3000)], torch.rand(9, 1 << 20), {}

    def step():
        before = repr(held)
        held.update(sample=random.choice(samples)["tokens"], row=pixels[random.randrange(9), :3])
        return before, zlib.crc32(repr((samples, paths[::99])).encode())

    return step


@case
def large_and_changed_in_one_place():
    samples, order = [{"seen": 0} for _ in range(3000)], [(f"{number:0200}",) for number in range(3000)]
    weights, pixels, count = np.zeros(5 << 20), torch.zeros(1 << 20), itertools.count()

    def step():
        if next(count) == 2:
            samples[1234]["seen"] += 1
            order[7], order[8] = order[8], order[7]
            weights[4321] = pixels.data[77] = 1
        return samples[1234]["seen"], order[7], weights[4321], pixels[77].item()

    return step


@case
def large_and_moved():
    layers = [torch.nn.Linear(2048, 1024).requires_grad_(False) for _ in range(7)]
    arrays, count = [np.full(1 << 16, number, np.float64) for number in range(2)], itertools.count()

    def step():
        if next(count) == 2:
            layers[0].weight.data, layers[1].weight.data = layers[1].weight.data, layers[0].weight.data
            layers[2], layers[3] = layers[3], layers[2]
            layers[4].weight.data = layers[5].weight.data
            layers[5].weight.data = -layers[5].weight.data
            arrays.reverse()
        return [each.weight[0, 0].item() for each in layers], arrays[0][0]

    return step


@case
def hash_in_c():
    digest = hashlib.md5()
    return lambda: digest.update(b"x") or digest.hexdigest()


@case
def compressor():
    packer = zlib.compressobj()
    return lambda: packer.compress(b"x") + packer.copy().flush()


@case
def database():
    base = sqlite3.connect(":memory:")
    base.execute("create table steps (step)")
    return lambda: base.execute("insert into steps values (1)").lastrowid


@case
def c_library():
    library = ctypes.cdll.msvcrt if sys.platform == "win32" else ctypes.CDLL(None)
    library.srand(1)
    return lambda: library.rand()


@case
def mailbox():
    box = queue.SimpleQueue()
    return lambda: box.put(1) or box.qsize()


@case
def cached_draws():
    draw = functools.lru_cache(8)(lambda key: random.random())
    return lambda: draw(random.randrange(3))


@case
def cached_without_a_limit():
    draw = functools.cache(lambda key: [random.random()])
    return lambda: draw(random.randrange(3)).append(1) or repr(draw(0))


@case
def popped_set():
    numbers = set(range(0, 400, 7))
    return lambda: numbers.add(random.randrange(500)) or numbers.pop()


class Collecting(logging.Handler):
    def __init__(self):
        super().__init__()
        self.rows = []

    def emit(self, record):
        self.rows.append(record.msg)


@case
def loggers():
    logging.root.manager.loggerDict.pop("training", None)
    logger = logging.getLogger("training")
    logger.setLevel("INFO")
    logger.addHandler(Collecting())

    def step():
        logger.count = getattr(logger, "count", 0) + 1
        logger.info(logger.count)
        if logger.count == 2:
            logger.setLevel("ERROR")
        return repr(logger.handlers[0].rows), logger.count

    return step


class OneVariable:
    """This stands for a route, and for its settings."""

    def __init__(self, value):
        self.value = value

    def get(self, key):
        return self.value

    def set(self, key, value):
        self.value = value

    def is_passing(self, key):
        return False

    def of_variable(self, *_):
        return settings.Choice.RESTORE

    of_attribute = of_variable


def seeded(make):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    return make()


def fail(why):
    raise SystemExit(why)


def round_trip(make, steps):
    step, large = seeded(make), bulk.Bulk(state.is_atom)
    large.is_first_look = True
    graph.Graph(large).add(("step",), step)
    large.is_first_look = False
    for _ in range(steps):
        step()
    found, numbers = graph.Graph(large), randomness.capture()
    found.add(("step",), step)
    torch.save(found.contents, contents := io.BytesIO())
    tables = pickle.dumps((found.roots, found.nodes))
    expected = repr([step() for _ in range(40)])

    contents.seek(0)
    saved = restore.Saved(*pickle.loads(tables), torch.load(contents), found.omitted, 0)
    graph.expand(saved.nodes, saved.contents)
    fresh = OneVariable(seeded(make))
    doubts = restore.Restorer(saved, fresh, fresh, True, fail).run([("step",)])
    randomness.restore(numbers)
    print(*doubts, *graph.describe(found.roots, found.nodes, found.doubts), sep="\n", end="")
    is_same = repr([fresh.value() for _ in range(40)]) == expected
    return "in doubt" if doubts or found.doubts else "same" if is_same else "WRONG", len(contents.getvalue())


def parting():
    """An array and a tensor begin in the same memory, and so cannot both be filled once they have parted."""
    held = {"array": np.zeros(10_000)}
    held["tensor"] = torch.from_numpy(held["array"])

    def step():
        held["tensor"] += 1
        held["array"] = held["array"] + 2
        return float(held["tensor"][0]), float(held["array"][0])

    return step


try:
    parted = round_trip(parting, 3)[0]
except SystemExit as refusal:
    parted = str(refusal)
assert "did not come back as it was" in parted, parted
assert slots.is_supported()
chance, outcomes, sizes = random.Random(15), {}, {}
for name in sys.argv[1:] or CASES:
    print(name, flush=True)
    found = [round_trip(CASES[name], steps) for steps in (1, chance.randint(3, 9), chance.randint(10, 30))]
    outcomes[name], sizes[name] = sorted({outcome for outcome, _ in found}), max(size for _, size in found)
Path("outcomes.json").write_text(json.dumps({"outcomes": outcomes, "sizes": sizes}))
