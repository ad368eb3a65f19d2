"""Small models and data for the tests of `fit`. `nets.py NAME DIR [JSON]` trains one."""

import json
import random
import sys
from pathlib import Path

import holdfast
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import TensorDataset


def points(count=70, seed=1):
    inputs = torch.randn(count, 6, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs, (inputs[:, 0] + inputs[:, 1] * inputs[:, 2] > 0).long())


def mlp(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 9), *middle, nn.Tanh(), nn.Linear(9, 2))


def classify(model, batch):
    inputs, labels = batch
    logits = model(inputs)
    accuracy = (logits.argmax(1) == labels).float().mean()
    return {"loss": F.cross_entropy(logits, labels), "accuracy": accuracy}


class Pictures:
    """Its augmentation draws from all three global generators."""

    def __init__(self, count, seed):
        self.images = torch.randn(count, 1, 8, 8, generator=torch.Generator().manual_seed(seed))

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image = self.images[index].roll(np.random.randint(3), 1) + 0.1 * torch.randn(1, 8, 8)
        return image.flip(2) if random.random() < 0.5 else image, int(image.mean() > 0)


def sentences(count, seed):
    draw = random.Random(seed)
    return [[draw.randrange(1, 20) for _ in range(draw.randrange(3, 10))] for _ in range(count)]


def pad(examples):
    return nn.utils.rnn.pad_sequence([torch.tensor(tokens) for tokens in examples], True)


def predict_tokens(model, tokens):
    targets = tokens[:, 1:]
    loss = F.cross_entropy(model(tokens[:, :-1]).transpose(1, 2), targets, ignore_index=0)
    return {"loss": loss, "weight": (targets != 0).sum()}


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 8)
        self.lstm = nn.LSTM(8, 8, batch_first=True)
        self.head = nn.Linear(8, 20)

    def forward(self, tokens):
        return self.head(self.lstm(self.embedding(tokens))[0])


class Transformer(nn.Module):
    def __init__(self, dropout=0.1):
        super().__init__()
        self.embedding = nn.Embedding(20, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout, batch_first=True)
        self.head = nn.Linear(8, 20, bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(9))

    def forward(self, tokens):
        length = tokens.shape[1]
        return self.head(self.layer(self.embedding(tokens), self.mask[:length, :length]))


def muon_and_adamw(model):
    matrices = [tensor for tensor in model.parameters() if tensor.dim() == 2]
    others = [tensor for tensor in model.parameters() if tensor.dim() != 2]
    return [torch.optim.Muon(matrices, 0.01), torch.optim.AdamW(others, 0.01)]


class SignMomentum(torch.optim.Optimizer):
    """Written as optimizers outside PyTorch often are: numbers, lists, and `.data` replaced."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr, "kind": "soft"})

    def step(self):
        for group in self.param_groups:
            for tensor in (each for each in group["params"] if each.grad is not None):
                state = self.state[tensor]
                if not state:
                    state.update(count=0, decay=1.0, sums=[torch.zeros_like(tensor.data), None])
                state["count"] += 1
                state["decay"] *= 0.9
                state["sums"][0].data = 0.9 * state["sums"][0] + tensor.grad
                rate = group["lr"] * (1 - state["decay"]) * (1 + state["count"] % 2)
                tensor.data = tensor.data - rate * torch.tanh(10 * state["sums"][0])


OPTIMIZERS = {
    "adamw": lambda model: [torch.optim.AdamW(model.parameters(), 0.01)],
    "muon": muon_and_adamw,
    "adafactor": lambda model: [torch.optim.Adafactor(model.parameters())],
    "sign": lambda model: [SignMomentum(model.parameters(), 0.001)],
}


def job(name):
    """The arguments of `fit`, but for the directory and the cluster. `name` is NET[+OPTIMIZER]."""
    name, _, optimizer = name.partition("+")
    torch.manual_seed(0)
    if name == "wide":
        # Its gradient travels in several buckets, and its state in several pieces.
        layers = [nn.Linear(6, 1100), *(nn.Linear(1100, 1100) for _ in range(3)), nn.Tanh()]
        model = nn.Sequential(*layers, nn.BatchNorm1d(1100), nn.Linear(1100, 2))
        own = {"step": classify, "train_data": points(100), "eval_data": points(20, 2)}
    elif name == "cnn":
        layers = [nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten()]
        model = nn.Sequential(*layers, nn.Linear(16 * 36, 8), nn.ReLU(), nn.Linear(8, 2))
        own = {"step": classify, "train_data": Pictures(100, 1), "eval_data": Pictures(20, 2)}
    else:
        model = Lstm() if name == "lstm" else Transformer()
        own = {"step": predict_tokens, "train_data": sentences(100, 1), "collate_fn": pad}
        own["eval_data"] = sentences(20, 2)
    optimizers = OPTIMIZERS[optimizer or "adamw"](model)
    return own | {
        "model": model,
        "optimizer": optimizers,
        "scheduler": [torch.optim.lr_scheduler.ExponentialLR(each, 0.999) for each in optimizers],
        "clip_norm": 0.5,
        "batch_size": 18,
        "slices": 3,
        "steps": 20,
    }


def export_of(folder):
    return (Path(folder) / "export/model.safetensors").read_bytes()


def main():
    arguments = job(sys.argv[1]) | json.loads(sys.argv[3] if len(sys.argv) > 3 else "{}")
    result = holdfast.fit(**arguments, model_dir=sys.argv[2])
    total = sum(tensor.sum().item() for tensor in arguments["model"].parameters())
    print(f"returned chief={result.is_chief} steps={result.steps} weights={total}\n", end="")


if __name__ == "__main__":
    main()
