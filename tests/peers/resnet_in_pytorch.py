"""resnet_in_pytorch.py WEIGHTS.npz IMAGES.npy LOGITS.npy: the forward pass of timm's ResNet-18.

The images are [count, height, width, 3], from 0 to 1.
"""

import sys

import numpy as np
import torch
from torch.nn import functional


def logits_of(images: torch.Tensor, weights: dict[str, torch.Tensor]) -> torch.Tensor:
    def conv_norm(x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        mean, variance = weights[f"{norm}.running_mean"], weights[f"{norm}.running_var"]
        return functional.batch_norm(
            x, mean, variance, weights[f"{norm}.weight"], weights[f"{norm}.bias"]
        )

    x = (images - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = conv_norm(x.permute(0, 3, 1, 2).contiguous(), "conv1", "bn1", 2).relu()
    x = functional.max_pool2d(x, 3, stride=2, padding=1)
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = conv_norm(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        y = conv_norm(y, f"{block}.conv2", f"{block}.bn2", 1)
        if stride == 2:
            x = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def main() -> None:
    weights_file, images_file, logits_file = sys.argv[1:]
    weights = {name: torch.from_numpy(array) for name, array in np.load(weights_file).items()}
    np.save(logits_file, logits_of(torch.from_numpy(np.load(images_file)), weights).numpy())


if __name__ == "__main__":
    main()
