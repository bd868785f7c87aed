"""A loop sees the loader behind torch_xla's as it does on CPU."""

import collections
import itertools
import threading

import pytest
import torch
import torch_xla
import torch_xla.core.xla_model as xm
from support import assert_same, data, run_script
from torch.nn.utils.rnn import pack_sequence
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader
from torch_xla.debug import metrics
from torch_xla.distributed.parallel_loader import MpDeviceLoader, ParallelLoader
from torch_xla.utils.utils import SampleGenerator

from torch_xla_status import disabled

Pair = collections.namedtuple("Pair", "x y")


class WithState:
    def __init__(self, batches):
        self.batches, self.position = batches, None

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        for position in range(len(self)):
            self.position = position
            yield self.batches[position]


def plain(batches):
    return DataLoader(batches, batch_size=None, collate_fn=lambda batch: batch)


def on_device(loader, **options):
    return MpDeviceLoader(loader, torch_xla.device(), **options)


each_kind = pytest.mark.parametrize("kind", [plain, WithState])


def test_a_loaders_state_is_that_of_the_batch_in_hand():
    loader = WithState([data(2)] * 40)
    assert [loader.position for _ in on_device(loader)] == list(range(40))


def test_a_plain_loader_is_read_ahead():
    has_read_all = threading.Event()
    loader = DataLoader(range(4), collate_fn=lambda rows: rows[0] == 3 and has_read_all.set())
    next(iter(on_device(loader)))
    assert has_read_all.wait(60)


@each_kind
def test_every_batch_arrives_as_it_was(kind):
    x = data(2)
    batches = [None, 0, x, (x, [x, "text"]), Pair(x, 1), collections.OrderedDict(a=(x,)), [], None]
    moved = list(on_device(kind(batches)))
    assert pytree.tree_structure(moved) == pytree.tree_structure(batches)
    assert_same(list(filter(torch.is_tensor, pytree.tree_leaves(moved))), [x] * 5)


def test_types_that_cannot_be_made_from_their_parts_arrive_as_on_stock():
    class Frozen(dict):
        def __setitem__(self, key, value):
            raise TypeError

    batches = [torch.Size([2]), data(2).max(0), Frozen(x=1)]
    size, largest, frozen = on_device(batches)
    assert (size, largest[0].is_xla, frozen) == (torch.Size([2]), True, {"x": 1})


def test_a_pass_that_the_loop_leaves_is_let_go():
    class Closing:
        def __iter__(self):
            try:
                yield from range(9)
            finally:
                closed.append(True)

    closed, loader = [], on_device(Closing())
    next(iter(loader))
    assert closed == [True]


def test_an_iterator_whose_iter_starts_afresh():
    batches = SampleGenerator(torch.ones(2), sample_count=3)
    assert len(list(itertools.islice(on_device(batches), 5))) == 3


def test_a_seed_gives_stocks_draws():
    def draws():
        xm.set_rng_state(3)
        return [torch.rand(2, device="xla").tolist() for _ in on_device(WithState([1, 2]))]

    with disabled():
        expected = draws()
    assert draws() == expected


def test_a_packed_sequence_keeps_its_lengths_on_the_host():
    (packed,) = on_device([pack_sequence([data(2, 1)])])
    assert (packed.data.device.type, packed.batch_sizes.device.type) == ("xla", "cpu")


@each_kind
@pytest.mark.parametrize(
    "wrap", [on_device, lambda loader: ParallelLoader(loader, ["xla:0"]).per_device_loader("xla:0")]
)
def test_an_exception_arrives_after_the_batches_before_it(kind, wrap):
    class Spoiled(list):
        def __getitem__(self, position):
            if position == 3:
                raise OSError("cannot read sample 3")
            return position

    seen = []
    with pytest.raises(OSError, match=r"^cannot read sample 3$"):
        seen.extend(wrap(kind(Spoiled(range(9)))))
    assert seen == [0, 1, 2]


@each_kind
def test_a_pass_inside_a_pass(kind):
    loader = on_device(kind(list(range(40))))
    assert [(each, next(iter(loader))) for each in loader] == [(each, 0) for each in range(40)]


@each_kind
def test_batches_per_execution(kind):
    metrics.clear_counters()
    assert len(list(on_device(kind([data(2)] * 6), batches_per_execution=3))) == 6
    assert metrics.counter_value("MarkStep") == 3


@each_kind
def test_a_pass_outlasts_the_switch(kind):
    batches = iter(on_device(kind([1, None, 3])))
    with disabled():
        assert (len(batches), list(batches)) == (3, [1, None, 3])


def test_a_sharding_for_each_key():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla.distributed import parallel_loader, spmd
        torch_xla.runtime.use_spmd()
        mesh, batch = spmd.Mesh(range(2), (2,)), {"x": torch.ones(2, 2), "y": torch.ones(2, 2)}
        specs = {"x": spmd.ShardingSpec(mesh, (0, None)), "y": spmd.ShardingSpec(mesh, (None, 0))}
        for loader in ([batch], iter([batch])):
            (moved,) = parallel_loader.MpDeviceLoader(loader, "xla:0", input_sharding=specs)
            print(*map(torch_xla._XLAC._get_xla_sharding_spec, moved.values()))
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "{devices=[2,1]0,1} {devices=[1,2]0,1}\n" * 2
