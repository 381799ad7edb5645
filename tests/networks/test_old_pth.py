"""PyTorch still writes its old format, so its writer is the oracle."""

import io
import os
import pickle

import pytest
import torch

from egodepth.networks.old_pth import read_old_pth


def saved(contents):
    torch.save(contents, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    return file.getvalue()


def test_tensors_views_and_plain_values_come_back():
    whole = torch.randn(4, 6)
    contents = torch.nn.BatchNorm2d(3).state_dict()
    contents.update(whole=whole, part=whole[1:, 2::2].T, half=whole.half(), double=whole.double(), height=192)
    torch.testing.assert_close(read_old_pth(io.BytesIO(saved(contents))), dict(contents), atol=0, rtol=0)


def test_weights_that_were_saved_from_a_gpu_need_none():
    data = saved({"weight": torch.arange(3.0)})
    from_gpu = data.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0")
    assert from_gpu != data and read_old_pth(io.BytesIO(from_gpu))["weight"].tolist() == [0, 1, 2]


def test_code_in_a_file_is_not_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        read_old_pth(io.BytesIO(saved({"weight": Maker()})))
    assert not (tmp_path / "made").exists()


def test_a_file_that_is_cut_anywhere_is_refused():
    data = saved({"weight": torch.ones(5), "bias": torch.ones(2)})
    for length in range(len(data)):
        with pytest.raises((EOFError, pickle.UnpicklingError)):
            read_old_pth(io.BytesIO(data[:length]))


def test_a_tensor_cannot_reach_beyond_its_storage():
    data = saved({"weight": torch.ones(7)})
    with pytest.raises(RuntimeError, match=r"out of bounds|not resizable"):
        read_old_pth(io.BytesIO(data.replace(b"K\x07\x85", b"K\x09\x85")))
