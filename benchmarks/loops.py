"""Times loops as written for CPU, against the same with a sync and with tensors for numbers."""

import itertools
import time
from collections.abc import Callable, Iterator

import torch
import torch_xla
import transformers
from timing import medians, print_header, print_row, timed
from torch import Tensor, nn
from torch_xla.debug import metrics

import torch_xla_status

Loop = Callable[[int, bool], Iterator[float]]  # Takes a width, and whether it is written by hand.
TURNS = 20


def compiles() -> int:
    return metrics.counter_value("UncachedCompile") or 0


def network(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, width)).to("xla")


def end(value: Tensor, by_hand: bool) -> float:
    if by_hand:
        torch_xla.sync()
    return value.item()


def training(width: int, by_hand: bool, batch: Callable[[Tensor, int], Tensor]) -> Iterator[float]:
    model, rows = network(width), torch.randn(256, width).to("xla")
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)
    for turn in itertools.count():
        optimizer.zero_grad()
        (loss := model(batch(rows, turn % 200)).square().mean()).backward()
        optimizer.step()
        yield end(loss, by_hand)


def an_optimizer(width: int, by_hand: bool) -> Iterator[float]:
    return training(width, by_hand, lambda rows, turn: rows)


def a_slice(width: int, by_hand: bool) -> Iterator[float]:
    def batch(rows: Tensor, turn: int) -> Tensor:
        return rows[torch.arange(turn, turn + 32).to("xla")] if by_hand else rows[turn : turn + 32]

    return training(width, by_hand, batch)


def a_roll(width: int, by_hand: bool) -> Iterator[float]:
    def batch(rows: Tensor, turn: int) -> Tensor:
        return rows[torch.arange(256).roll(turn).to("xla")] if by_hand else rows.roll(turn, 0)

    return training(width, by_hand, batch)


def updates_by_hand(width: int, by_hand: bool) -> Iterator[float]:
    model, rows = network(width), torch.randn(256, width).to("xla")
    while True:
        model.zero_grad()
        (loss := model(rows).square().mean()).backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.01 * weight.grad
        yield end(loss, by_hand)


def an_iteration(width: int, by_hand: bool) -> Iterator[float]:
    matrix, state = (torch.randn(width, width).to("xla") for _ in range(2))
    while True:
        state = (matrix @ state).tanh()
        yield end(state.sum(), by_hand)


def a_replay_buffer(width: int, by_hand: bool) -> Iterator[float]:
    buffer, row = torch.randn(256, width).to("xla"), torch.randn(width)
    for position in itertools.cycle(range(256)):
        buffer[torch.tensor([position]).to("xla") if by_hand else position] = row.to("xla")
        yield end(buffer.mean(), by_hand)


def an_exponent(width: int, by_hand: bool) -> Iterator[float]:
    x = torch.rand(256, width).to("xla")
    for turn in itertools.count():
        power = 1.1 + turn / 1000
        yield end((x ** (torch.tensor([power]).to("xla") if by_hand else power)).sum(), by_hand)


def steady_turn(make: Loop, width: int) -> None:
    def contender(by_hand: bool) -> Callable[[], float]:
        def measure() -> float:
            """Each round has a new loop, since one loop's syncs would end the other's steps."""
            turns = make(width, by_hand)
            list(itertools.islice(turns, 10))
            return timed(lambda: list(itertools.islice(turns, TURNS)))()

        return measure

    before = compiles()
    contender(False)()
    count = compiles() - before
    plain, by_hand = medians({"plain": contender(False), "by hand": contender(True)}, 9).values()
    name = make.__name__.replace("_", " ")
    print_row(name, width, count, 1e3 * plain / TURNS, 1e3 * by_hand / TURNS, plain / by_hand)


def generation() -> None:
    print_header(["Prompts", "compiles", "first (s)", "later (s)", "CPU (s)", "same tokens"])
    on_cpu, on_xla = (
        transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").to(device)
        for device in ("cpu", "xla")
    )
    options = {"max_new_tokens": 20, "min_new_tokens": 20, "pad_token_id": 0}
    before, times, are_same = compiles(), [], True
    for length in range(3, 120, 6):
        ids = torch.randint(1, 50000, (1, length))
        start = time.perf_counter()
        actual = on_xla.generate(
            ids.to("xla"),
            attention_mask=torch.ones_like(ids).to("xla"),
            **options,
            custom_generate=torch_xla_status.decode,
        ).cpu()
        middle = time.perf_counter()
        are_same &= torch.equal(actual, on_cpu.generate(ids, **options))
        times.append((middle - start, time.perf_counter() - middle))
    later, cpu = torch.tensor(times[1:]).median(0).values.tolist()
    print_row(len(times), compiles() - before, times[0][0], later, cpu, are_same)


if __name__ == "__main__":
    print_header(["Loop", "width", "compiles", "ms", "by hand (ms)", "ratio"])
    for loop in (
        an_optimizer,
        a_slice,
        a_roll,
        updates_by_hand,
        an_iteration,
        a_replay_buffer,
        an_exponent,
    ):
        for size in 8, 512:
            steady_turn(loop, size)
    generation()
