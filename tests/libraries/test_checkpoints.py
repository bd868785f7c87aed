import copy
import ctypes
import gc
import io
import pickle

import pytest
import safetensors.torch
import torch
import torch_xla.core.xla_model as xm
import transformers
from accelerate import PartialState
from accelerate.utils import clean_state_dict_for_safetensors
from support import assert_same, data, error_of, run_script
from torch import nn

from torch_xla_status import _C


def tied_model():
    model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(3)))
    model[2].weight = model[0].weight
    return model


@pytest.mark.parametrize("save", [torch.save, xm.save])
def test_tied_weights_are_saved_once_and_open_without_torch_xla(save, tmp_path):
    model = tied_model()
    torch.save(model.state_dict(), tmp_path / "cpu.pt")
    save(model.to("xla").state_dict(), tmp_path / "xla.pt")
    output = run_script(
        f"""
        import sys
        sys.modules["torch_xla"] = None
        import torch
        saved, expected = (torch.load(f"{tmp_path}/{{n}}.pt", "cpu") for n in ("xla", "cpu"))
        torch.testing.assert_close(saved, expected, rtol=0, atol=0)
        print(len(saved), len({{each.data_ptr() for each in saved.values()}}))
        """
    )
    assert output == "6 5\n"


@pytest.mark.parametrize("location", [None, "xla", torch.device("xla:0"), {"cpu": "cpu"}])
def test_a_devices_file_loads_tied(location):
    model = tied_model()
    expected = {name: each.clone() for name, each in model.state_dict().items()}
    torch.save(model.to("xla").state_dict(), file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
    assert_same(list(loaded.values()), list(expected.values()))
    loaded["0.weight"].add_(1)
    assert_same(
        [loaded["2.weight"], loaded["1.weight"]], [expected["0.weight"] + 1, expected["1.weight"]]
    )


def test_a_second_save_sees_an_update_and_equal_tensors_stay_apart():
    x = data(4).to("xla")
    for step in range(2):
        torch.save([x, x.clone(), x.detach().requires_grad_()], file := io.BytesIO())
        first, clone, trained = torch.load(io.BytesIO(file.getvalue()))
        clone += 5
        assert_same([first, trained], [data(4) + step] * 2)
        assert (first.requires_grad, trained.requires_grad) == (False, True)
        x += 1


def reloaded(value, location=None, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return torch.load(io.BytesIO(file.getvalue()), location)


@pytest.mark.parametrize("source", ["cpu", "xla"])
def test_a_file_in_the_format_from_before_zip_archives(source):
    x = data(4).to(source)
    both = reloaded([x, x.detach()], "xla", _use_new_zipfile_serialization=False)
    both[0].add_(1)
    assert_same(both, [data(4) + 1] * 2)


def test_a_pickle_comes_back_on_the_device():
    assert_same(pickle.loads(pickle.dumps(data(4).to("xla"))), data(4))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: list(map(copy.copy, each))])
def test_copies_share_what_they_share_on_cpu(duplicate, order):
    def written(device):
        x = data(3, 4).to(device)
        copies = duplicate([x, x.detach(), x.t(), x[1:, ::2]][::order])
        copies[0].mul_(2), copies[-1].add_(1)
        return x, copies

    assert_same(written("xla"), written("cpu"))


@pytest.mark.parametrize("order", [1, -1])
def test_the_views_in_a_cpus_file_stay_views(order):
    def written(device):
        x = data(3, 4)
        loaded = reloaded([x.t(), x, x[1:, ::2]][::order], device)
        loaded[0].mul_(2), loaded[-1].add_(1)
        return loaded

    assert_same(written("xla"), written("cpu"))


def test_a_loaded_transpose_loses_no_write():
    loaded = reloaded(data(2, 3).to("xla").t())
    loaded.t().flatten().zero_()
    assert_same(loaded, torch.zeros(3, 2))


def test_a_load_holds_nothing_afterwards():
    x = data(4).to("xla")
    gc.collect()
    before = len(_C.live_tensors(0))
    reloaded(x), reloaded(data(4), "xla"), pickle.loads(pickle.dumps(x))
    gc.collect()
    assert len(_C.live_tensors(0)) == before


def test_a_loaded_tensor_can_grow():
    assert reloaded(data(2).to("xla")).resize_(4).shape == (4,)


def test_a_copy_that_a_pickler_still_holds_is_not_saved_again():
    x = data(2).to("xla")
    earlier = x.__reduce_ex__(2)
    torch.ops.aten._copy_from(data(2) + 1, torch._from_functional_tensor(x))
    assert_same(reloaded(x), data(2) + 1)
    del earlier


def test_trainers_save_takes_a_tie_that_the_model_does_not_declare(tmp_path):
    class Towers(transformers.PreTrainedModel):
        config_class = transformers.PretrainedConfig

        def __init__(self, config):
            super().__init__(config)
            self.query = self.passage = nn.Linear(4, 4, bias=False)
            self.post_init()

    model = Towers(transformers.PretrainedConfig()).to("xla")
    model.save_pretrained(tmp_path, state_dict=xm._maybe_convert_to_cpu(model.state_dict()))
    saved = safetensors.torch.load_file(tmp_path / "model.safetensors")
    torch.testing.assert_close(saved, dict(model.cpu().state_dict()))


def test_a_saved_gru_opens_without_torch_xla(tmp_path):
    torch.save(nn.GRU(2, 2).to("xla").cpu(), file := tmp_path / "gru.pt")
    assert type(torch.load(file, weights_only=False)) is nn.GRU
    output = run_script(
        f"""
        import sys
        sys.modules["torch_xla"] = None
        import torch
        print(torch.load("{file}", weights_only=False)(torch.ones(3, 2))[0].shape)
        """
    )
    assert output == "torch.Size([3, 2])\n"


@pytest.mark.parametrize(("source", "target"), [("xla", "cpu"), ("cpu", "xla"), ("xla", "xla")])
def test_safetensors_carries_a_tied_model(source, target, tmp_path):
    saved, loaded = tied_model().to(source), tied_model().to(target)
    safetensors.torch.save_model(saved, file := tmp_path / "model")
    safetensors.torch.load_model(loaded, file, device=target)
    assert len(safetensors.torch.load_file(file)) == 5
    torch.testing.assert_close(loaded.cpu().state_dict(), saved.cpu().state_dict(), rtol=0, atol=0)


def test_accelerate_drops_no_weight_but_a_tied_one():
    PartialState(cpu=True)  # For its logger.
    state = tied_model().to("xla").state_dict()
    assert set(state.copy()) - set(clean_state_dict_for_safetensors(state)) == {"2.weight"}


def test_no_address_is_handed_out():
    storage = data(4).to("xla").untyped_storage()
    error = error_of(storage.data_ptr)
    assert isinstance(error, NotImplementedError)
    assert str(error) == (
        "data_ptr(): expected a storage with an address, got one on xla. "
        "Copy its tensor with `.cpu()`."
    )
    with pytest.raises(TypeError):
        ctypes.c_void_p(safetensors.torch.storage_ptr(data(4).to("xla")))


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.t()[1:], lambda x: x[0, 0]])
def test_a_shallow_copy_in_inference_mode_is_an_inference_tensor(view):
    def outcome(device):
        source = view(torch.arange(6.0).view(2, 3).to(device)).requires_grad_()
        with torch.inference_mode():
            part = (duplicate := copy.copy(source))[None].add_(1)
        return duplicate.is_inference(), part.requires_grad, source.tolist()

    assert outcome("xla") == outcome("cpu")
