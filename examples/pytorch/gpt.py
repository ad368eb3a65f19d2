"""Trains a small GPT on the characters of a text file, and prints a sample of its writing."""

import argparse
import json
import math
from pathlib import Path

import holdfast
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import TensorDataset

LAYERS, HEADS, WIDTH, CONTEXT = 4, 4, 128, 64
BATCH_SIZE, WARM_UP_STEPS = 12, 100


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH, bias=False)
        self.attention_in = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.attention_out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp_norm = nn.LayerNorm(WIDTH, bias=False)
        self.mlp_in = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.mlp_out = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.attention_in(self.attention_norm(x)).unflatten(2, (3 * HEADS, -1))
        query, key, value = heads.transpose(1, 2).chunk(3, dim=1)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        output: Tensor = x + self.mlp_out(F.gelu(self.mlp_in(self.mlp_norm(x))))
        return output


class GPT(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH, bias=False)
        self.head = nn.Linear(WIDTH, vocabulary, bias=False)
        self.head.weight = self.tokens.weight
        # As in GPT-2, the layers that add to the residual stream start smaller.
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                scale = (2 * LAYERS) ** -0.5 if name.endswith("_out.weight") else 1
                nn.init.normal_(weight, std=0.02 * scale)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens(ids) + self.positions.weight[: ids.shape[1]]
        logits: Tensor = self.head(self.norm(self.blocks(x)))
        return logits


def step(model: nn.Module, batch: list[Tensor]) -> Tensor:
    (windows,) = batch
    logits = model(windows[:, :-1])
    return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def make_datasets(text: str, alphabet: list[str]) -> tuple[TensorDataset, TensorDataset]:
    """Every window of the first nine tenths, and the last tenth cut into windows."""
    id_of = {character: number for number, character in enumerate(alphabet)}
    train, held_out = torch.tensor([id_of[c] for c in text]).tensor_split([len(text) * 9 // 10])
    return (
        TensorDataset(train.unfold(0, CONTEXT + 1, 1)),
        TensorDataset(held_out.unfold(0, CONTEXT + 1, CONTEXT)),
    )


def make_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=1e-3, betas=(0.9, 0.99), fused=True)


def make_scheduler(optimizer: torch.optim.Optimizer, steps: int) -> LambdaLR:
    """A warm-up, and then a cosine down to a tenth of the rate."""

    def factor(done: int) -> float:
        if done < WARM_UP_STEPS:
            return (done + 1) / WARM_UP_STEPS
        progress = (done - WARM_UP_STEPS) / max(steps - WARM_UP_STEPS, 1)
        return 0.55 + 0.45 * math.cos(math.pi * progress)

    return LambdaLR(optimizer, factor)


def load_file(path: Path) -> dict[str, Tensor]:
    """`safetensors.torch.load_file` for float32, so that this script needs no other package."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = torch.frombuffer(bytearray(file.read()), dtype=torch.uint8)
    return {
        name: data[slice(*entry["data_offsets"])].view(torch.float32).view(entry["shape"])
        for name, entry in header.items()
        if name != "__metadata__"
    }


def sample(model: GPT, alphabet: list[str], length: int) -> str:
    ids = [0]
    with torch.no_grad():
        for _ in range(length):
            logits = model(torch.tensor([ids[-CONTEXT:]]))[0, -1]
            ids.append(int(torch.multinomial(logits.softmax(0), 1)))
    return "".join(alphabet[number] for number in ids[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 file")
    parser.add_argument("--model-dir", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()

    text = args.text.read_text(encoding="utf-8-sig")
    if len(text) <= 10 * CONTEXT:
        parser.error(f"{args.text} must have more than {10 * CONTEXT} characters")
    alphabet = sorted(set(text))
    train_data, eval_data = make_datasets(text, alphabet)
    torch.manual_seed(0)
    model = GPT(len(alphabet))
    optimizer = make_optimizer(model)

    result = holdfast.fit(
        model,
        step,
        train_data,
        optimizer=optimizer,
        scheduler=make_scheduler(optimizer, args.steps),
        clip_norm=1.0,
        batch_size=BATCH_SIZE,
        steps=args.steps,
        eval_data=eval_data,
        model_dir=args.model_dir,
        workers=args.workers,
    )

    if result.is_chief:
        print(f"validation loss {result.eval['loss']:.4f}")
        # `model` has the final weights already. Another program gets them like this.
        trained = GPT(len(alphabet))
        trained.load_state_dict(load_file(args.model_dir / "export" / "model.safetensors"))
        print(sample(trained, alphabet, 300))


if __name__ == "__main__":
    main()
