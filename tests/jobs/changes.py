"""A snapshot reuses what the last one has read. Make each change that could slip past it, and compare what it
then has with what a first snapshot would have."""

import collections
import gc
import sys
import warnings
import weakref

import torch
from torch import nn

from trainguard._follow import bulk, graph, models, state
from trainguard._state import layouts

warnings.simplefilter("ignore")

CHANGES = """
weight.data = weight.data.clone()
weight.data = weight.data.double()
weight.data = weight.data.t()
weight.data = torch.arange(30.0)[7:11].view(2, 2)
weight.data = model[1].weight.data
weight.data = weight.data._neg_view()
moment.set_(torch.ones(2, 2))
moment.set_(torch.arange(8.0).untyped_storage(), 4, (2, 2), (2, 1))
moment.resize_(3, 3).fill_(2)
moment.resize_(1, 2)
moment.untyped_storage().resize_(64); moment.as_strided((16,), (1,)).fill_(1)
moment.unsqueeze_(0)
moment.requires_grad_()
moment.add_(weight)
moment.grad = torch.ones(2, 2)
moment.note = [1]
weight.note = "an attribute"
weight.requires_grad_(False)
weight.grad = torch.ones(2, 2)
weight.register_hook(abs)
weight.register_post_accumulate_grad_hook(abs)
weight.share_memory_()
weight.__class__ = Weight
swap(moment, moment.to_sparse())
swap(moment, torch.nested.nested_tensor([moment]))
swap(moment, torch.empty(2, 2, device="meta"))
table["exp_avg"] = torch.ones(2, 2)
table["exp_avg"] = table["exp_avg_sq"]
table["other"] = table.pop("exp_avg_sq")
table["step"] = 3
del optimizer.state[weight]
optimizer.state.default_factory = list
optimizer.param_groups[0]["params"].reverse()
layer.register_forward_hook(abs)
layer.register_buffer("count", torch.ones(1))
layer.register_buffer("kept", layer.kept, persistent=False)
model[2].register_buffer("passing", model[2].passing)
layer.eval()
layer.bias = None
layer.__class__ = Layer
layer.__dict__ = {**vars(layer), "scale": 2}
layer.scale = 1.0
layer.scale = True
layer.first.append(layer.second.pop(0))
layer.first[0] = (1, 2)
layer.order.move_to_end("a")
layer.nested[0][0] = 5
layer.empty["key"] = 1
layer.empty = []
layer.members.add(3)
layer.generator.manual_seed(5)
layer.options.rate = 2
layer.long.extend(range(2000))
model.append(nn.Linear(1, 1))
model[0], model[1] = model[1], model[0]
"""


class Weight(nn.Parameter):
    pass


class Layer(nn.Linear):
    pass


class Options:
    def __init__(self):
        self.rate = 1


def build():
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(9)))
    layer, optimizer = model[0], torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    layer.register_buffer("kept", torch.ones(1))
    model[2].register_buffer("passing", torch.ones(1), persistent=False)
    vars(layer).update(scale=1, first=[1], second=[2, 3], nested=([1],), empty={}, members={1}, long=[0])
    vars(layer).update(
        order=collections.OrderedDict(a=1, b=1), generator=torch.Generator(), options=Options()
    )
    weight, table = layer.weight, optimizer.state[layer.weight]
    moment, swap = table["exp_avg"], getattr(torch.utils, "swap_tensors", lambda *_: layer.eval())
    return {**globals(), **locals()}


class Reader:
    def __init__(self, regions):
        self.regions, self.models = regions, models.Models()

    def read(self, job):
        found = graph.Graph(bulk.Bulk(state.is_atom), self.regions)
        for name in ("model", "optimizer"):
            found.add((name,), job[name])
        self.regions = None if self.regions is None else found.regions_met
        return found, self.models.weights(found)

    def describe(self, job):
        """Follow the nodes from the roots, and number them as they come."""
        (found, weights), numbers = self.read(job), {}
        nodes = found.all_nodes()

        def follow(each):
            if type(each) is not tuple or len(each) != 1:
                return repr(each)
            if (key := each[0]) in numbers:
                return numbers[key]
            numbers[key] = len(numbers)
            *own, values, keys = nodes[key]
            content = found.contents.get(key)
            numbers_in = content is not None and (layouts.describe(content), content.tolist())
            return own, [*map(follow, values)], [*map(follow, keys or ())], numbers_in, found.doubts.get(key)

        return [*map(follow, found.roots.values())], repr(weights)


def check_change(change):
    job, reader = build(), Reader({})
    before, regions = reader.describe(job), reader.regions
    assert reader.describe(job) == before and reader.regions == regions and len(regions) == 3
    exec(change, job)
    after = Reader(None).describe(job)
    assert reader.describe(job) == after and reader.describe(job) == after, change


def check_that_what_always_changes_is_set_aside():
    job, reader, regions = build(), Reader({}), []
    for step in range(6):
        job["layer"].scale = job["table"]["step"] = step
        job["model"][2].passing.resize_(step).zero_()
        assert reader.describe(job) == Reader(None).describe(job)
        regions.append(reader.regions)
    assert regions[-1] == regions[-2] and job["layer"].weight is job["weight"]


def check_that_nothing_is_kept_alive():
    job, reader = build(), Reader({})
    reader.read(job), reader.read(job)
    held = [weakref.ref(job[name]) for name in ("model", "layer", "weight", "moment", "optimizer")]
    held.append(weakref.ref(job["layer"].options))
    del job
    gc.collect()
    assert not any(each() is not None for each in held)


build()  # the first optimizer imports much, and leaves its frames in a cycle
assert layouts.has_guards()
for has_guards in (True, False):
    layouts.has_guards = lambda: has_guards  # noqa: B023
    for line in sys.argv[1:] or CHANGES.strip().splitlines():
        check_change(line)
    check_that_what_always_changes_is_set_aside()
    check_that_nothing_is_kept_alive()
print("as expected")
