import ctypes
import io

import pytest
import safetensors.torch
import torch
import torch_xla.core.xla_model as xm
from accelerate import PartialState
from accelerate.utils import clean_state_dict_for_safetensors
from support import assert_same, data, error_of, run_script
from torch import nn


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


def test_a_devices_file_in_the_old_format_stays_on_the_cpu_where_stock_reads_garbage():
    torch.save(data(4).to("xla"), file := io.BytesIO(), _use_new_zipfile_serialization=False)
    with pytest.warns(
        UserWarning, match=r"^xla tensors in .* before PyTorch 1.6 load on the CPU.$"
    ):
        assert torch.equal(torch.load(io.BytesIO(file.getvalue())), data(4))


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
