"""small_net_in_pytorch.py IMAGES.npy WEIGHTS.npz OUTPUTS.npy: a random network, and its outputs.

It has each layer whose tensors depend on PyTorch's order of axes. Images are [count, 5, 4, 3].
"""

import sys
from collections import OrderedDict

import numpy as np
import torch
from torch import nn


def main() -> None:
    images_file, weights_file, outputs_file = sys.argv[1:]
    torch.manual_seed(1)
    layers = OrderedDict(
        each=nn.Conv2d(3, 6, (3, 2), groups=3),
        flat=nn.Flatten(),
        norm=nn.LayerNorm(54, eps=1e-3),
        up=nn.Linear(54, 24),
        image=nn.Unflatten(1, (4, 2, 3)),
        mix=nn.Conv2d(4, 2, 2),
        flat_again=nn.Flatten(),
        out=nn.Linear(4, 3),
    )
    model = nn.Sequential(layers).requires_grad_(False)
    for tensor in model.parameters():
        tensor.uniform_(-0.5, 0.5)
    np.savez(weights_file, **{name: each.numpy() for name, each in model.state_dict().items()})
    np.save(outputs_file, model(torch.from_numpy(np.load(images_file)).permute(0, 3, 1, 2)).numpy())


if __name__ == "__main__":
    main()
