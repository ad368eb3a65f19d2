"""How a batch reaches a GPU. PyTorch's meta device stands in for one."""

from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from holdfast._torch import devices
from torch.nn.utils.rnn import pack_sequence
from transformers import BatchEncoding

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True)
class Example:
    ids: torch.Tensor
    name: str

    def __post_init__(self):
        object.__setattr__(self, "name", self.name + "!")


@pytest.fixture
def take(monkeypatch):
    empty_like = torch.empty_like
    monkeypatch.setattr(torch, "empty_like", lambda tensor, pin_memory: empty_like(tensor))
    monkeypatch.setattr(devices, "_place_of", lambda ordinal: torch.device("meta"))
    return devices.Gpu(0).take


def test_every_tensor_moves_and_the_batch_stays_as_it_was(take):
    ids = torch.arange(3)
    batch = {
        "list": [ids, ("text", ids)],
        "pair": Pair(ids, 7),
        "example": Example(ids, "first"),
        "encoding": BatchEncoding({"ids": ids}),
        "packed": pack_sequence([ids]),
    }

    def tensors_of(it):
        nested = [it["list"][0], it["list"][1][1], it["pair"].left, it["example"].ids]
        return [*nested, it["encoding"].ids, it["packed"].data]

    moved = take(batch)
    assert all(tensor.is_meta for tensor in tensors_of(moved))
    assert all(tensor.is_cpu for tensor in tensors_of(batch))
    assert (moved["list"][1][0], moved["pair"].right, moved["example"].name) == (
        "text",
        7,
        "first!",
    )
    assert moved["packed"].batch_sizes.tolist() == [1, 1, 1]


def test_a_tensor_keeps_its_layout_and_its_mark_of_padding(take):
    images = torch.zeros(2, 3, 4, 5).to(memory_format=torch.channels_last)
    images.is_padded = True
    assert take(images).stride() == images.stride()
    assert take(images).is_padded
