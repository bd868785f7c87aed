"""The oracle: what each of torch_xla's features means, in a process that has not imported it."""

from .common import *

device = "cpu"
device_seed, xm_save = torch.manual_seed, torch.save
rng_state, set_rng_state = torch.get_rng_state, torch.set_rng_state


def _nothing(*args, **kwargs):
    pass


def _itself(value, *args, **kwargs):
    return value


press_at = shard = sync = sync_only = unrun_tpu_call = use_spmd = _nothing
choose_cpu_device = start_a_composite = stay_eager = wait = _nothing
compiled = compiled_by_default = device_loader = exported = fsdp = xla_compiled = _itself
all_reduce = all_reduce_ = barrier_ = sharding_call = through_dlpack = _itself


def eager():
    return contextlib.nullcontext()


def noise(kind):
    return kind(torch.ones(64))


def fork_device_rng():
    return torch.random.fork_rng()


def fetch(tensors):
    return [tensor.detach().clone() for tensor in tensors]


def scan(step, carry, inputs):
    outputs = []
    for each in inputs:
        carry, output = step(carry, each)
        outputs.append(output)
    return carry, torch.stack(outputs)


def repeat(times, step, carry):
    for _ in range(times):
        carry = step(carry)
    return carry


def top_k_call(matrix, k):
    return matrix.topk(k).values


def built_product(one, other):
    return one * other


def on_each_shard(function, matrix):
    return function(matrix)


def joined_shards(matrix):
    return matrix.detach().clone()


def exports_as_composite(function, tensor):
    function(tensor)
    return True


jax_sine, transposed_grouped_product = torch.sin, torch.mm
pure = pure_module = pure_torch = _itself


def pallas_difference(x, y):
    return 3 * (y - x)


def flash(x, causal):
    return F.scaled_dot_product_attention(x, x, x, is_causal=causal)


def flash_op(x):
    return flash(x, False)


def grouped_product(x, y):
    return torch.cat([x[:1] @ y, x[1:] @ -y])


def quantized_product(x, bits):
    return x * x[0]


def paged(x):
    return x[:1, None].bfloat16().float()


ask_about_the_device = two_replicas = use_spmd_late = _nothing
with_shards = without_shards = _itself
loaded_shards = on_one_rank = lambda matrix, spec=None: matrix.clone()


def restore_shards(saved, loaded, in_the_background=False):
    loaded.copy_(saved)


def xla_autocast():
    return torch.autocast("cpu")


def sync_free_step(name, module, **options):
    getattr(torch.optim, name)(module.parameters(), 0.1, **options).step()


def summed(x, scale):
    return 3 * scale * x.detach()


def reduce_(x, kind):
    x = x.detach()
    x.copy_({"SUM": 3 * x, "AVG": 1.5 * x, "MAX": torch.maximum(x, 2 * x)}[kind])


def broadcast_(x):
    x.detach().add_(1)


def gathered(x, dim):
    return torch.cat([x, 2 * x], dim).detach()


def gather_into_(x):
    first, second = x.detach().chunk(2)
    second.copy_(2 * first)


def scatter_into_(x):
    x.detach().mul_(3)


exchanged = dealt = lambda x: 3 * x.detach()
