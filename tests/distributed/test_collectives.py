"""Collectives on one rank, and on two."""

import pytest
import torch
import torch.distributed as dist
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_backend
from support import assert_same, data, error_of, evaluate, here, run_script, table


@pytest.fixture
def group():
    dist.init_process_group("xla", rank=0, world_size=1, store=dist.HashStore())
    yield
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("call", "message"),
    table("""
        xm.all_reduce("mean", T(2))
            all_reduce(): expected `reduce_type` to be sum, mul, min, max, and or or, got `mean`.
        xm.all_reduce("or", [T(2)])
            all_reduce(): expected an integer or boolean tensor for `or`, got f32[2].
        xm.all_reduce("max", T(2).cfloat())
            all_reduce(): expected a real tensor for `max`, got c64[2].
        xm.all_reduce("sum", T(2), groups=[0])
            all_reduce(): expected `groups` to be a list of lists of ranks, got [0].
        xm.all_reduce("sum", T(2), groups=[[0], []])
            all_reduce(): expected each of `groups` to have a rank.
        xm.all_reduce("sum", T(2), groups=[[0, 1], [1, 2]])
            all_reduce(): expected each rank once in `groups`, got rank 1 twice.
        xm.all_reduce("sum", T(2), groups=[[-1]])
            all_reduce(): expected no negative rank in `groups`, got -1.
        xm.all_gather(T(2), groups=[[0], [1, 2]], pin_layout=False)
            all_gather(): expected `groups` of one size, got [0] and [1, 2].
        xm.all_gather(T(2), 1)
            all_gather(): expected `dim` to be in range [-1, 0] for f32[2], got 1.
        xm.all_gather(T(2), 0.5)
            all_gather(): expected `dim` to be a 64-bit integer, got 0.5.
        xm.all_gather(T())
            all_gather(): expected a tensor with a dimension for `dim`, got f32[]. Use `reshape(1)`.
        xm.all_gather(T(2), output=T(4))
            all_gather(): expected the output to have the shape [2], got f32[4].
        xm.all_gather([T(2), T(2, 2)], -1, pin_layout=False)
            all_gather(): expected `dim` to count from the start, for tensors of several ranks,
            got -1.
        xm.reduce_scatter("sum", T(6), 1.0, 0, 3)
            reduce_scatter(): expected `shard_count` to be the number of ranks in the group, 1,
            got 3.
        xm.reduce_scatter("sum", T(5), 1.0, 0, 2, [[0, 1]])
            reduce_scatter(): expected dimension 0 of f32[5] to divide into 2 equal parts.
        xm.all_to_all(T(6), 0, 0, 0)
            all_to_all(): expected `split_count` to be the number of ranks in the group, 1, got 0.
        xm.all_to_all(T(6), 0, 2, 1)
            all_to_all(): expected `concat_dimension` to be in range [-1, 0] for f32[6], got 2.
        xm.collective_permute(T(2), [[0, 0, 0]])
            collective_permute(): expected each of `pairs` to be a source's rank and a target's,
            got [0, 0, 0].
        xm.collective_permute(T(2), [[0, 1], [2, 1]])
            collective_permute(): expected each target once in `pairs`, got rank 1 twice.
        xm.collective_broadcast([T(2)], 1)
            collective_broadcast(): expected `root_ordinal` to be a rank in range [0, 0], got 1.
    """),
)
def test_a_mistake_shows_on_one_rank(call, message):
    assert str(error_of(evaluate, call, "xla", xm=xm)) == message


@pytest.mark.parametrize(
    ("call", "message"),
    table("""
        dist.all_reduce(T(2), dist.ReduceOp.BXOR)
            ReduceOp(): expected one of SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, got BXOR.
        dist.all_gather([T(2), T(2)], T(2))
            all_gather(): expected the length of `tensor_list` to be the number of ranks in the
            group, 1, got 2.
        dist.all_gather([T(2)], T(1))
            all_gather(): expected the output to have the shape [1], got f32[2].
        dist.reduce_scatter_tensor(T(3), T(2))
            reduce_scatter(): expected the output to have the shape [2], got f32[3].
        dist.broadcast(T(2), 3)
            broadcast(): expected `src` to be a rank in range [0, 0], got 3.
        dist.reduce(T(2), 1)
            reduce(): expected `dst` to be a rank in range [0, 0], got 1.
        dist.all_to_all_single(T(2, 2), T(2))
            all_to_all_single(): expected the output to have the shape [2], got f32[2,2].
    """),
)
def test_a_mistake_in_the_process_group(call, message, group):
    assert str(error_of(evaluate, call, "xla", dist=dist)) == message


def test_a_status_has_its_trace():
    error = error_of(xm.all_gather, data(2).to("xla"), 1)
    assert isinstance(error, IndexError)
    assert [each.function for each in error.trace] == ["CheckDimInRange", "check_dim"]


def test_one_rank_scales_and_leaves_what_is_not_the_devices():
    x, whole = data(3), torch.tensor([49, -50, 98])
    assert_same(xm.all_reduce("sum", x.to("xla"), 0.25), x / 4)
    assert_same(xm.all_reduce("sum", [whole.to("xla")], 1 / 49), [torch.tensor([1, -1, 2])])
    assert_same(xm.reduce_scatter("sum", whole.to("xla"), 1.5, -1, 1), torch.tensor([73, -75, 147]))
    assert xm.all_reduce("sum", 3) == 3 and xm.all_reduce("sum", x).equal(x)


def test_an_output_keeps_its_shape_and_its_views():
    flat = torch.zeros(8).to("xla")
    head = flat[:4]
    xm.all_gather(data(2, 2).to("xla"), output=head)
    xm.reduce_scatter("sum", data(4).to("xla"), 1.0, 0, 1, output=flat[4:])
    assert_same([flat, head], [data(4).repeat(2), data(4)])


@pytest.mark.parametrize("pin_layout", [False, True])
def test_a_graph_may_name_more_ranks_until_it_runs(pin_layout):
    other = data(2).to("xla") * 2
    result = xm.all_gather(other, groups=[[0, 1, 2]], pin_layout=pin_layout)
    line = here(-1)
    assert "replica_groups={{0,1,2}}" in torch_xla._XLAC._get_xla_tensors_hlo([result])
    assert str(error_of(torch_xla.sync)) == (
        f"all_gather(): expected the 3 ranks that the call at {line} names, got 1. Such a graph "
        "can only be printed or exported."
    )
    del result
    torch_xla.sync()
    assert_same(xm.all_gather(other, pin_layout=False), data(2) * 2)


def test_two_replicas():
    run_script(
        """
        import torch, torch.distributed as dist, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        from conformance.programs.prelude.replicas import on_two_replicas, two_replicas
        from support import assert_same, error_of

        def replica():
            two_replicas()
            rank, base = torch_xla.runtime.global_ordinal(), torch.arange(4.0)
            mine = lambda: (base * (rank + 1)).to("xla")
            def check(actual, expected):
                torch_xla.sync()
                assert_same(actual, expected)

            x = mine()
            dist.all_reduce(x[2:])
            check(x, torch.cat([base[:2] * (rank + 1), base[2:] * 3]))
            view = (x := mine()).view(2, 2)
            dist.all_reduce(x, dist.ReduceOp.AVG)
            check(view, base.view(2, 2) * 1.5)
            dist.broadcast(x := (base if rank else base + torch.inf).to("xla"), 1)
            check(x, base)
            check(xm.all_reduce("sum", mine().int(), 0.5), (base * 1.5).int())
            check(xm.all_reduce("sum", [x := mine().double(), x], 0.5), [base.double() * 1.5] * 2)
            check(xm.all_reduce("sum", mine().bfloat16(), 0.5), base.bfloat16() * 1.5)
            xm.collective_broadcast(mixed := [mine().bfloat16(), mine().long()], 1)
            check(mixed, [base.bfloat16() * 2, base.long() * 2])
            dist.reduce_scatter_tensor(x := mine()[:2], mine().view(2, 2), dist.ReduceOp.AVG)
            check(x, base.view(2, 2)[rank] * 1.5)

            assert str(error_of(xm.all_reduce, "sum", x, groups=[[0]])) == (
                "all_reduce(): expected `groups` to have each of the 2 ranks, got none with rank 1."
            )
            assert str(error_of(xm.all_reduce, "sum", base)) == (
                "all_reduce(): expected `inputs` to be on the xla device, got f32[4] on cpu."
            )
            alone = [dist.new_group([each]) for each in range(2)][rank]
            assert str(error_of(dist.reduce, x, rank, group=alone)) == (
                "reduce(): expected a group of all ranks, since torch_xla's `reduce` takes no "
                "other."
            )
            dist.all_reduce(x := mine())
            assert str(error_of(xm.all_reduce("sum", x).cpu)) == (
                "read(): expected the graph's collectives to agree in `pin_layout`. "
                "torch.distributed never pins, so give those of `xla_model` `pin_layout=False`, or "
                "sync between the two."
            )

        on_two_replicas(replica)
        """
    )


def test_a_replica_with_no_tensor_does_not_wait_for_another():
    output = run_script(
        """
        import time, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        from conformance.programs.prelude.replicas import on_two_replicas

        def replica():
            rank, sums = torch_xla.runtime.global_ordinal(), []
            for turn in range(3):
                time.sleep(rank / 2)  # Rank 0 is in the collective when rank 1 syncs.
                sums.append(xm.mesh_reduce("sum", rank + turn, sum))
            return sums

        print(on_two_replicas(replica))
        """
    )
    assert output == "[[1, 3, 5], [1, 3, 5]]\n"
