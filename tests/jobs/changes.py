"""A snapshot reuses what the last one has read. Make each change that could slip past it, and compare what it
then has with what a first snapshot would have."""

import collections
import gc
import io
import pickle
import warnings
import weakref
from unittest import mock

import torch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

from trainguard._core import ffi
from trainguard._follow import bulk, graph, state, tensors
from trainguard._snapshot import pickling, steady, views
from trainguard._state import layouts
from trainguard._steps import trained

warnings.simplefilter("ignore")

# An old PyTorch cannot save two types in one storage.
OTHER_TYPE = torch.int32 if hasattr(torch._utils, "_rebuild_tensor_v3") else torch.float32
OF_LAYOUTS = """
weight.data = weight.data.double()
weight.data = weight.data.t()
weight.data = weight.data._neg_view()
moment.resize_(3, 3).fill_(2)
moment.resize_(1, 2)
moment.unsqueeze_(0)
moment.data = moment.view(torch.int32)
moment.data = table["exp_avg_sq"].view(OTHER_TYPE)
moment.requires_grad_()
weight.requires_grad_(False)
swap(moment, moment.to_sparse())
swap(moment, torch.nested.nested_tensor([moment]))
swap(moment, torch.empty(2, 2, device="meta"))"""
OF_THE_REST = """
weight.data = weight.data.clone()
weight.data = torch.arange(30.0)[7:11].view(2, 2)
weight.data = model[1].weight.data
moment.set_(torch.ones(2, 2))
moment.set_(torch.arange(8.0).untyped_storage(), 4, (2, 2), (2, 1))
moment.untyped_storage().resize_(64); moment.as_strided((16,), (1,)).fill_(1)
optimizer.add_param_group({"params": [layer.spare]})
moment.add_(weight)
moment.grad = torch.ones(2, 2)
moment.note = [1]
layer.spare.requires_grad_(); optimizer.param_groups[0]["params"].append(layer.spare)
table["third"] = torch.ones(1)
weight.note = "an attribute"
weight.grad = torch.ones(2, 2)
weight.register_hook(abs)
weight.register_post_accumulate_grad_hook(abs)
weight.share_memory_()
weight.__class__ = Weight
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
model[0], model[1] = model[1], model[0]"""


class Weight(nn.Parameter):
    pass


class Layer(nn.Linear):
    pass


class Options:
    def __init__(self):
        self.rate = 1


def build():
    trained.optimizers.clear()
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(9)))
    layer, optimizer = model[0], torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    layer.register_buffer("kept", torch.ones(1))
    layer.spare = nn.Parameter(torch.ones(1))
    model[2].register_buffer("passing", torch.ones(1), persistent=False)
    vars(layer).update(scale=1, first=[1], second=[2, 3], nested=([1],), empty={}, members={1}, long=[0])
    vars(layer).update(
        order=collections.OrderedDict(a=1, b=1), generator=torch.Generator(), options=Options()
    )
    weight, table = layer.weight, optimizer.state[layer.weight]
    moment, swap = table["exp_avg"], getattr(torch.utils, "swap_tensors", lambda *_: layer.eval())
    return {**globals(), **locals()}


def show(value):
    if isinstance(value, torch.Tensor):
        layout = layouts.describe(value)
        return (layout, value.storage_offset(), value.tolist(), vars(value)) if layout else repr(value)
    return {key: show(each) for key, each in value.items()} if isinstance(value, dict) else value


def stored(state, known=None):
    """Return the state as it would load, and what the library would be told of each storage."""
    pickled = pickling.Pickled(state, (), False, {}, known)
    sources = [pickled.sources[at : at + 4] for at in range(0, len(pickled.sources), 4)]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference):
            _, kind, key, _, count = reference
            (address, size, _, _), dtype = sources[int(key)], getattr(kind, "_dtype", torch.uint8)
            assert size == count * dtype.itemsize and address == pickled.storages[int(key)].data_ptr()
            return torch.TypedStorage(wrap_storage=pickling.storage_at(address, size), dtype=dtype)

    return Unpickler(io.BytesIO(pickled.bytes)).load(), sorted(sources)


class Reader:
    """Without `regions`, it reads everything in the plain way."""

    def __init__(self, regions):
        self.regions, self.tensors = regions, tensors.Tensors()
        self.views = None if regions is None else views.Views()

    def read(self, job):
        found = graph.Graph(bulk.Bulk(state.is_atom), self.regions)
        for name in ("model", "optimizer"):
            found.add((name,), job[name])
        self.regions = None if self.regions is None else found.regions_met
        return found, *stored(self.tensors.state(found))

    def describe(self, job):
        """Follow the nodes from the roots, and number them as they come."""
        (found, loaded, sources), numbers = self.read(job), {}
        nodes, contents = found.all_nodes(), tensors.contents(loaded)

        def follow(each):
            if type(each) is not tuple or len(each) != 1:
                return repr(each)
            if (key := each[0]) in numbers:
                return numbers[key]
            numbers[key] = len(numbers)
            *own, values, keys = nodes[key]
            held = [*map(follow, values)], [*map(follow, keys or ())]
            return own, held, show(contents.get(key)), found.doubts.get(key)

        tables = dict(enumerate(job["optimizer"].state.values()))
        as_for_run, run_sources = stored({"model": job["model"].state_dict(), **tables}, self.views)
        searched = [[each for each in group if each[2]] for group in (sources, run_sources)]
        return [*map(follow, found.roots.values())], show(loaded["weights"]), show(as_for_run), searched


def check_change(change):
    job, reader = build(), Reader({})
    before, regions, kept = reader.describe(job), reader.regions, reader.tensors.memory.kept
    batches = reader.views.batches
    assert reader.describe(job) == before and reader.regions == regions and len(regions) == 3
    assert reader.views.trained.outline and reader.tensors.memory.trained.outline
    assert kept and reader.tensors.memory.kept is kept and batches and reader.views.batches == batches
    exec(change, job)
    after = Reader(None).describe(job)
    assert reader.describe(job) == after and reader.describe(job) == after, change


def check_that_only_a_lone_tensor_on_a_gpu_is_late():
    lone, shared, early = torch.ones(2), torch.ones(2), torch.ones(2)
    known, describe = views.Views(), layouts.describe
    with mock.patch.object(
        layouts, "describe", lambda each: describe(each)._replace(device=torch.device("cuda:1"))
    ):
        for _ in range(2):
            pickled = pickling.Pickled(
                [shared, lone, shared[1:], early], {id(lone), id(shared)}, True, {}, known
            )
            assert [lane - ffi.TG_LANE_GPU for lane in pickled.sources[3::4]] == [2, 3, 2]
            assert pickled.bytes.count(b"cuda:1") == 4 and pickled.is_unchanged()
            lone.add_(1)
            assert not pickled.is_unchanged()


class Apart:
    """A storage that is kept elsewhere."""

    kind = torch.FloatStorage

    def __reduce__(self):
        return torch.FloatStorage, (4,)


def check_that_a_storage_which_is_kept_apart_stays_shared():
    weight, memory = torch.ones(4), steady.Memory()
    apart = {weight.untyped_storage()._cdata: Apart()}
    for _ in range(2):
        parts = {steady.KEY: steady.Steady(memory, [weight], lambda: {"weight": weight}), "view": weight[1:]}
        loaded = pickle.loads(pickling.Pickled(parts, (), False, apart).bytes)
        assert loaded["view"].data_ptr() == loaded["weight"][1:].data_ptr()
    pickled = pickling.Pickled([weight, weight[1:], torch.ones(1)], (), False, apart, known := views.Views())
    assert len(pickled.storages) == 1 and known.batches


def check_that_the_rest_of_a_state_leaves_no_trace_in_its_steady_part():
    weight, first, second, memory = torch.ones(4), torch.zeros(1), torch.zeros(2), steady.Memory()
    for rest in ([weight[1:], first, second], [second, weight[2:], first], [weight.storage(), second]):
        part = steady.Steady(memory, [weight], lambda: {"weight": weight})
        loaded, sources = stored({steady.KEY: part, "rest": rest})
        assert memory.kept and len(sources) == len(rest)
        assert [each.data_ptr() for each in loaded["rest"]] == [each.data_ptr() for each in rest]
    pickling.Pickled.meets_storages = False


def check_that_what_always_changes_is_set_aside():
    job, reader, regions = build(), Reader({}), []
    for step in range(6):
        job["layer"].scale = job["table"]["step"] = step
        job["model"][2].passing.resize_(step).zero_()
        assert reader.describe(job) == Reader(None).describe(job)
        regions.append(reader.regions)
    assert regions[-1] == regions[-2]


def check_that_changes_in_ever_other_places_spare_the_other_layers():
    job, reader, regions = build(), Reader({}), []
    job["model"].counts = [[0] for _ in range(12)]
    for count in job["model"].counts:
        count[0] += 1
        assert reader.describe(job) == Reader(None).describe(job)
        regions.append(reader.regions)
    assert regions[-1] == regions[-2] and id(job["layer"]) in regions[-1]


def check_that_nothing_is_kept_alive():
    job, reader = build(), Reader({})
    reader.describe(job), reader.describe(job)
    found = reader.read(job)[0]
    copying, graph_itself = pickling.Pickled(reader.tensors.state(found), (), False, {}), weakref.ref(found)
    del found
    assert copying.storages and not graph_itself()
    del copying
    held = [weakref.ref(job[name]) for name in ("model", "layer", "weight", "moment", "optimizer")]
    held.append(weakref.ref(job["layer"].options))
    storage = StorageWeakRef(job["moment"].untyped_storage())
    del job
    gc.collect()
    assert not any(each() is not None for each in held) and storage.expired()


build()  # the first optimizer imports much, and leaves its frames in a cycle
assert layouts.has_guards()
for line in (OF_LAYOUTS + OF_THE_REST).split("\n"):
    check_change(line)
check_that_what_always_changes_is_set_aside()
check_that_changes_in_ever_other_places_spare_the_other_layers()
check_that_nothing_is_kept_alive()
check_that_only_a_lone_tensor_on_a_gpu_is_late()
check_that_a_storage_which_is_kept_apart_stays_shared()
check_that_the_rest_of_a_state_leaves_no_trace_in_its_steady_part()
layouts.has_guards = bool
for line in OF_LAYOUTS.split("\n"):
    check_change(line)
print("as expected")
