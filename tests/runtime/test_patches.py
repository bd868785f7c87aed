"""Every patch of another library's Python. The cases are generated from the declarations."""

import contextlib
import importlib
import inspect
import itertools
import operator
import os
import pickle
import threading

import pytest
import torch
from support import run_script
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

import torch_xla_status
import torch_xla_status._cli.run
from torch_xla_status._execution import hooks
from torch_xla_status._xla import features
from torch_xla_status._xla.features import Feature
from torch_xla_status._xla.patches import PATCHES, always
from torch_xla_status._xla.patches import patch as declare

for late in (each.owner for each in PATCHES if isinstance(each.owner, str)):
    importlib.import_module(late.partition(":")[0])


@pytest.fixture(autouse=True)
def with_the_commands_patches():
    """They were declared after the import."""
    torch_xla_status.enable()


def name_of(patch):
    return f"{getattr(patch.owner, '__name__', patch.owner)}.{patch.name}"


def each_of(patches):
    return pytest.mark.parametrize("patch", patches, ids=name_of)


def calls_without_xla(owner):
    """Yields arguments with nothing of the device's, whether the function takes them or not."""
    tensor = torch.ones(2, requires_grad=True)
    values = [tensor, nn.Parameter(tensor), (tensor, [tensor]), torch.sin, None, 0, "cpu", "HOME"]
    values += [torch.float64, torch.device("meta")]
    instances = [os.environ, threading.Thread(), nn.GRU(1, 1), torch.jit.script(nn.Linear(1, 1))]
    selves = [(each,) for each in instances if inspect.isclass(owner) and isinstance(each, owner)]
    for self in selves or [()]:
        for count in range(3):
            for args in itertools.product(values, repeat=count):
                yield (*self, *args), {}
        for name, value in itertools.product(["device", "device_type", "input"], values):
            yield self, {name: value}


def is_only_for_the_device(patch):
    """Whether it mends torch_xla's own code, some of which stands in the place of torch's."""
    owner = patch._loaded_owner()
    module = owner.__module__ if not inspect.ismodule(owner) else owner.__name__
    modules = module, getattr(patch._original, "__module__", None) or ""
    return any(each.partition(".")[0] in ("torch_xla", "_XLAC") for each in modules)


def assert_passes_every_call_on(patch):
    stand_in = patch.wrapper_of(lambda *args, **kwargs: (args, kwargs))
    for args, kwargs in calls_without_xla(patch._loaded_owner()):
        given, named = stand_in(*args, **kwargs)
        assert list(map(id, [*given, *named.values()])) == [*map(id, [*args, *kwargs.values()])]
        assert list(named) == list(kwargs)


# Putting the CPU's state back must also take a seed back from the device; see test_seeds.py.
@each_of([p for p in PATCHES if not (is_only_for_the_device(p) or p.name.endswith("_rng_state"))])
def test_without_xla_it_is_the_original_call_with_the_original_objects(patch):
    with features.using(Feature.TOOLS):
        assert patch.is_on
        assert_passes_every_call_on(patch)


@each_of(PATCHES)
def test_switched_off_it_is_the_original_call_wherever_it_is_still_held(patch):
    with torch_xla_status.disabled():
        assert_passes_every_call_on(patch)


@each_of(PATCHES)
def test_it_looks_like_the_original_which_comes_back(patch):
    with features.using(Feature.TOOLS):
        ours = getattr(patch._loaded_owner(), patch.name)
        if inspect.isfunction(ours) and hasattr(patch._loaded_owner(), "__name__"):
            assert pickle.loads(pickle.dumps(ours)) is ours
    with torch_xla_status.disabled():
        original = getattr(patch._loaded_owner(), patch.name)
    assert ours is not original
    assert (ours.__name__, ours.__doc__) == (original.__name__, original.__doc__)
    if inspect.isfunction(original):
        assert inspect.signature(ours) == inspect.signature(original)


def test_nothing_is_patched_but_what_is_declared():
    output = run_script(
        """
        import inspect, sys, torch, torch._dynamo, torch_xla
        def state():
            modules = [each for each in list(sys.modules.values()) if inspect.ismodule(each)]
            classes = [c for m in modules for c in list(vars(m).values()) if type(c) is type]
            return {
                (id(owner), name): (owner, value)
                for owner in modules + classes
                for name, value in list(vars(owner).items())
                if inspect.isfunction(value) or type(value) in (type(len), staticmethod)
            }
        before = state()
        import torch_xla_status
        from torch_xla_status._xla.patches import PATCHES
        def changed():
            return {key for key, (owner, old) in before.items() if vars(owner)[key[1]] is not old}
        declared = {(id(each._loaded_owner()), each.name) for each in PATCHES}
        with torch_xla_status.checked():
            print(changed() == declared & set(before), len(changed()) > 20)
        torch_xla_status.disable()
        print(changed())
        """
    )
    assert output == "True True\nset()\n"


def test_the_switch_keeps_another_librarys_patch(monkeypatch):
    ours = nn.Module.to
    monkeypatch.setattr(nn.Module, "to", theirs := lambda *args: ours(*args))

    def keeps_its_weight():
        model = nn.Linear(1, 1)
        return model.weight is model.to("xla").weight

    with torch_xla_status.disabled():
        assert nn.Module.to is theirs and not keeps_its_weight()
    assert nn.Module.to is theirs and keeps_its_weight()


def test_a_function_has_one_patch():
    with pytest.raises(ValueError) as caught:
        declare(nn.Module, "to", when=always)(print)
    assert str(caught.value) == f"`to` of {nn.Module} has a patch already."


@pytest.mark.parametrize("tool", ["checked", "compare", "explain", "profile"])
def test_a_tools_patches_and_hooks_come_and_go_with_it(tool):
    def installed():
        return threading.Thread.start, dict(hooks.installed)

    before = installed()
    with getattr(torch_xla_status, tool)():
        assert all(map(operator.ne, installed(), before))
    assert installed() == before


def test_a_tool_may_end_in_an_optimizers_hook():
    optimizer, ends = torch.optim.SGD(nn.Linear(1, 1).parameters()), []
    hook = register_optimizer_step_post_hook(lambda *_: ends.append(tool.close()))
    with hook, contextlib.ExitStack() as tool:
        tool.enter_context(torch_xla_status.checked())
        optimizer.step()
    assert ends == [None]
