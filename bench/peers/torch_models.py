"""The benchmarks' models, losses and optimizers in PyTorch, with the sizes of their job files."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from bench.peers.torch_table import Table
from bench.peers.workload import ADAM_BETAS, EPSILON, FIRST_ACCUMULATOR, Job

Columns = Sequence[torch.Tensor]
"""The inputs, and last the target. An autoencoder has one column, which is both."""


class Dropout(nn.Module):  # type: ignore[misc]
    """Draws 16 random bits a value, in a quarter of the time that `nn.Dropout` takes on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.least_kept, self.scale = round((rate - 0.5) * 2**16), 1 / (1 - rate)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return x
        if torch.compiler.is_compiling():
            return functional.dropout(x, self.rate)
        lots = torch.empty_like(x, dtype=torch.int16)
        lots.view(torch.int64).random_(-(2**63), None)
        return x * lots.float().ge_(self.least_kept).mul_(self.scale)


def dense_layers(job: Job, width: int) -> list[nn.Module]:
    """The job's, with their activations and dropout."""
    modules: list[nn.Module] = []
    for layer in job["model"]["layers"]:
        if layer["type"] == "dropout":
            modules.append(Dropout(layer["rate"]))
        elif layer["type"] == "dense":
            modules.append(linear := nn.Linear(width, width := layer["units"]))
            nn.init.xavier_uniform_(linear.weight)
            nn.init.zeros_(linear.bias)
            if activation := layer.get("activation"):
                modules.append({"relu": nn.ReLU(inplace=True), "sigmoid": nn.Sigmoid()}[activation])
    return modules


class Perceptron(nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, columns: Columns) -> None:
        super().__init__()
        self.layers = nn.Sequential(*dense_layers(job, columns[0].shape[1]))

    def forward(self, columns: Columns) -> torch.Tensor:
        return self.layers(columns[0])


class Forecaster(nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, columns: Columns) -> None:
        super().__init__()
        histories, _, contexts, _ = columns
        units = job["model"]["layers"][0]["units"]
        self.lstm = nn.LSTM(histories.shape[2], units, batch_first=True)
        self.head = nn.Sequential(*dense_layers(job, units + contexts.shape[1]))

    def forward(self, columns: Columns) -> torch.Tensor:
        histories, lengths, contexts, _ = columns
        # Packed sequences would spare the padding, but only padded ones get oneDNN's fused LSTM.
        last = self.lstm(histories)[0][torch.arange(len(lengths)), lengths - 1]
        return self.head(torch.cat([last, contexts], 1))


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, columns: Columns) -> None:
        super().__init__()
        _, channels, height, width = columns[0].shape
        conv, norm, *_ = job["model"]["blocks"]["stage"]["layers"]
        self.stages = nn.Sequential()
        for layer in job["model"]["layers"]:
            if layer["type"] != "stage":
                continue
            filters, size = layer["filters"], conv["kernel_size"]
            self.stages += nn.Sequential(
                nn.Conv2d(channels, filters, size, padding=size // 2, bias=False),
                nn.BatchNorm2d(filters, eps=1e-3, momentum=1 - norm["momentum"]),
                # Pooling first gives the same values, and leaves a quarter of them to rectify.
                nn.MaxPool2d(2),
                nn.ReLU(inplace=True),
            )
            channels, height, width = filters, height // 2, width // 2
        self.head = nn.Sequential(*dense_layers(job, channels * height * width))
        self.to(memory_format=torch.channels_last)

    def forward(self, columns: Columns) -> torch.Tensor:
        # With the channels last, flattening in that order copies nothing.
        return self.head(self.stages(columns[0]).permute(0, 2, 3, 1).flatten(1))


class ClickModel(nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, columns: Columns) -> None:
        super().__init__()
        ids, counts, _ = columns
        self.table = Table(job, ids)
        width = ids.shape[1] * self.table.width + counts.shape[1]
        self.head = nn.Sequential(*dense_layers(job, width))

    def forward(self, columns: Columns) -> torch.Tensor:
        ids, counts, _ = columns
        return self.head(torch.cat([self.table.look_up(ids), counts], 1))


MODELS = {
    "mnist": Perceptron,
    "fashion-mnist": Perceptron,
    "clicks": ClickModel,
    "autoencoder": Perceptron,
    "forecaster": Forecaster,
    "fashion-cnn": Classifier,
}
LOSSES = {
    "mean_squared_error": functional.mse_loss,
    "softmax_cross_entropy": functional.cross_entropy,
    "sigmoid_cross_entropy": functional.binary_cross_entropy_with_logits,
}


def make_optimizer(job: Job, model: nn.Module) -> torch.optim.Optimizer:
    """One that is fused: it makes a single pass over the weights. `schedule` sets its rate."""
    weights = list(model.parameters())
    groups = [{"params": weights}]
    if l2 := job["model"].get("l2"):
        # Keras's penalty is l2·Σw², on kernels alone.
        groups = [
            {"params": [each for each in weights if each.dim() > 1], "weight_decay": 2 * l2},
            {"params": [each for each in weights if each.dim() == 1]},
        ]
    if job["optimizer"]["type"] == "adagrad":
        return torch.optim.Adagrad(
            groups, eps=EPSILON, initial_accumulator_value=FIRST_ACCUMULATOR, fused=True
        )
    return torch.optim.Adam(groups, betas=ADAM_BETAS, fused=True)


def schedule(optimizer: torch.optim.Optimizer, job: Job, step: int) -> None:
    rate = job["optimizer"]["learning_rate"]
    if not isinstance(rate, float):
        rate = rate["initial"] * (1 + math.cos(math.pi * step / rate["decay_steps"])) / 2
    for group in optimizer.param_groups:
        group["lr"] = rate
        if isinstance(optimizer, torch.optim.Adam):
            # Keras adds epsilon before it corrects the second moment's bias, and PyTorch after.
            group["eps"] = EPSILON / math.sqrt(1 - ADAM_BETAS[1] ** (step + 1))
