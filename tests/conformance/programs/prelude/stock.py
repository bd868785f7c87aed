"""torch_xla's features, under the names that programs use."""

import tempfile

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch_xla
import torch_xla.core.xla_builder as xb
import torch_xla.core.xla_model as xm
from torch_xla import stablehlo
from torch_xla.amp import syncfree
from torch_xla.distributed import spmd
from torch_xla.distributed.fsdp import XlaFullyShardedDataParallel
from torch_xla.experimental import distributed_checkpoint as planners
from torch_xla.experimental import fori_loop
from torch_xla.experimental import scan as scans
from torch_xla.experimental.mark_pattern_utils import StableHLOCompositeBuilder
from torch_xla.utils import dlpack

from .common import *
from .kernels import *
from .replicas import *

os.environ["XLA_ALWAYS_ALLREDUCE"] = "1"  # One device then gets the collectives of several.

device = "xla"
_XLAC = torch_xla._XLAC

# Each function is looked up at its call, since the extension may come to stand in for it.


def choose_cpu_device():
    os.environ["PJRT_DEVICE"] = "CPU"


def stay_eager():
    torch_xla.experimental.eager_mode(True)


def eager():
    return torch_xla.experimental.eager_mode_context(True)


def sync(wait=False):
    torch_xla.sync(wait=wait)


def sync_only(tensors):
    _XLAC._xla_sync_multi(tensors, devices=[], wait=False)


def wait():
    xm.wait_device_ops()


def fetch(tensors):
    return _XLAC._xla_get_cpu_tensors([tensor.detach() for tensor in tensors])


def barrier_(tensors):
    xm.optimization_barrier_(tensors)


def through_dlpack(tensor):
    sync(wait=True)  # Only a computed tensor has a buffer to share.
    return dlpack.from_dlpack(dlpack.to_dlpack(tensor))


def xm_save(value, file):
    xm.save(value, file)


def noise(kind):
    return kind(torch.ones(64, device=device))


def device_seed(seed):
    torch_xla.manual_seed(seed)


def rng_state():
    return xm.get_rng_state()


def set_rng_state(state):
    xm.set_rng_state(state)


def fork_device_rng():
    return torch.random.fork_rng(device_type=device)


def device_loader(batches, **options):
    from torch_xla.distributed.parallel_loader import MpDeviceLoader

    return MpDeviceLoader(batches, torch_xla.device(), **options)


def compiled(function):
    return torch.compile(function, backend="openxla")


compiled_by_default = torch.compile


def xla_compiled(function, **options):
    return torch_xla.compile(function, **options)


def exported(module, batch):
    program = torch.export.export(copy.deepcopy(module).cpu(), (batch.cpu(),))
    return stablehlo.exported_program_to_stablehlo(program)


def exports_as_composite(function, tensor):
    builder = StableHLOCompositeBuilder("test.function")
    result = builder.mark_outputs(function(builder.mark_inputs(tensor)))
    return "stablehlo.composite" in xm.get_stablehlo([result])


def start_a_composite(tensor):
    """As a program does that fails between a composite's inputs and its outputs."""
    StableHLOCompositeBuilder("test.function").mark_inputs(tensor)


def scan(step, carry, inputs):
    return scans.scan(step, carry, inputs)


def repeat(times, step, carry):
    def body(left, carry):
        return left - 1, step(carry)

    left = torch.tensor(times, dtype=torch.int32).to(device)
    return fori_loop.while_loop(lambda left, carry: left > 0, body, (left, carry))[1]


def _custom_call(target, tensor, shapes, dtypes):
    return _XLAC._xla_custom_call([tensor], target, shapes, dtypes, False, "", 1, {})[0]


def top_k_call(matrix, k):
    return _custom_call("TopK", matrix, [[len(matrix), k]] * 2, [matrix.dtype, torch.int32])


def sharding_call(tensor):
    return _custom_call("Sharding", tensor, [tensor.shape], [tensor.dtype])


def unrun_tpu_call(tensor):
    """The result is dropped before any sync, so this only traces."""
    _XLAC._xla_tpu_custom_call([tensor], "payload", [tensor.shape], [tensor.dtype])


def built_product(one, other):
    product = xb.create_computation("product", lambda a, b: a * b, xb.tensor_shape([one, other]))
    return _XLAC._xla_user_computation("xla::product", [one, other], product)[0]


def all_reduce(tensor):
    return xm.all_reduce(xm.REDUCE_SUM, tensor)


def all_reduce_(tensors):
    xm.all_reduce(xm.REDUCE_SUM, tensors)


def fsdp(module):
    return XlaFullyShardedDataParallel(module)


def use_spmd():
    os.environ["CPU_NUM_DEVICES"] = "4"
    torch_xla.runtime.use_spmd()
    spmd.set_global_mesh(spmd.Mesh(range(4), (2, 2)))


def use_spmd_late():
    os.environ["CPU_NUM_DEVICES"] = "4"
    torch_xla.device()
    use_spmd()


def shard(matrix, spec=(0, None)):
    if not _XLAC._get_xla_sharding_spec(matrix):  # A tensor's sharding cannot be changed.
        spmd.mark_sharding(matrix, spmd.get_global_mesh(), spec)


def with_shards(matrix, spec):
    return spmd.mark_sharding(matrix, spmd.get_global_mesh(), spec)


def without_shards(tensor):
    return getattr(tensor, "global_tensor", tensor)


def loaded_shards(matrix, spec):
    sharding = spmd.ShardingSpec(spmd.get_global_mesh(), spec, minibatch=True)
    return xm.send_cpu_data_to_device(matrix, torch_xla.device(), sharding)[0]


def restore_shards(saved, loaded, in_the_background=False):
    state = {"x": saved}
    if in_the_background:  # As CheckpointManager.save_async does, which needs a process group.
        torch_xla.sync()
        state = planners.manager._sharded_cpu_state_dict(state)
    with tempfile.TemporaryDirectory() as folder:
        options = {"checkpoint_id": folder, "no_dist": True}
        dcp.save(state, planner=planners.SPMDSavePlanner(), **options)
        dcp.load({"x": loaded}, planner=planners.SPMDLoadPlanner(), **options)


def on_one_rank(matrix):
    """The collectives that have a root."""
    if not dist.is_initialized():
        dist.init_process_group("xla", rank=0, world_size=1, store=dist.HashStore())
    first, second = torch.empty_like(matrix), torch.empty_like(matrix)
    dist.gather(matrix, [first])
    dist.reduce(first, 0)
    dist.scatter(second, [first])
    return second


def ask_about_the_device():
    xm.xla_device_kind(), xm.xla_device_hw(torch_xla.device())
    with contextlib.suppress(RuntimeError):
        xm.get_memory_info()


def xla_autocast():
    return torch_xla.amp.autocast(torch_xla.device())


def sync_free_step(name, module, **options):
    optimizer = getattr(syncfree, name)(module.parameters(), 0.1, **options)
    optimizer.step(found_inf=torch.zeros((), device=device))


def on_each_shard(function, matrix):
    part = spmd.enable_manual_sharding(matrix, (0, None)).global_tensor
    return spmd.disable_manual_sharding(function(part), (0, None), matrix.shape).global_tensor


def joined_shards(matrix):
    sharded = spmd.mark_sharding(matrix, spmd.get_global_mesh(), (0, None))
    return torch.cat([each.data for each in sharded.local_shards[::2]])


def finish():
    sync()  # Or each tensor that is compared would compile a graph of its own.
