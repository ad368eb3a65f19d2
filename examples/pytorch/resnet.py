"""Fine-tunes torchvision's ResNet-18 on FOLDER/train/CLASS/*, and scores it on FOLDER/eval."""

import argparse
from pathlib import Path

import holdfast
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.datasets import ImageFolder
from torchvision.models import resnet18
from torchvision.transforms import v2

SIZE, BATCH_SIZE = 96, 32

AUGMENT = [
    v2.RandomResizedCrop(SIZE, scale=(0.6, 1.0)),
    v2.RandomHorizontalFlip(),
    v2.ColorJitter(brightness=0.2, contrast=0.2),
]
NORMALIZE = [
    v2.ToImage(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
]


def step(model: nn.Module, batch: list[Tensor]) -> dict[str, Tensor]:
    images, labels = batch
    logits = model(images)
    return {
        "loss": F.cross_entropy(logits, labels),
        "accuracy": (logits.argmax(1) == labels).float().mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model-dir", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()

    resize = v2.Resize((SIZE, SIZE))
    train_data = ImageFolder(args.folder / "train", v2.Compose([*AUGMENT, *NORMALIZE]))
    eval_data = ImageFolder(args.folder / "eval", v2.Compose([resize, *NORMALIZE]))
    classes = train_data.classes
    if eval_data.classes != classes:
        parser.error(f"train has the classes {classes}, but eval has {eval_data.classes}")

    torch.manual_seed(0)
    model = resnet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    model.fc = nn.Linear(model.fc.in_features, len(classes))
    optimizer = torch.optim.AdamW(model.parameters())

    result = holdfast.fit(
        model,
        step,
        train_data,
        optimizer=optimizer,
        scheduler=torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=args.steps),
        batch_size=BATCH_SIZE,
        steps=args.steps,
        eval_data=eval_data,
        model_dir=args.model_dir,
        workers=args.workers,
    )

    if result.is_chief:
        print(f"accuracy {result.eval['accuracy']:.4f}")
        # `model` has the final weights already. Another program gets them like this.
        trained = resnet18(num_classes=len(classes)).eval()
        trained.load_state_dict(load_file(args.model_dir / "export" / "model.safetensors"))
        image, _ = eval_data[0]
        print(f"{eval_data.samples[0][0]} looks like {classes[trained(image[None]).argmax()]}")


if __name__ == "__main__":
    main()
