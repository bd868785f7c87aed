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
