"""Fine-tunes Hugging Face's DistilGPT2 on the paragraphs of a text file, and prints a sample."""

import argparse
from collections.abc import Mapping
from pathlib import Path

import holdfast
import torch
from datasets import Dataset
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorForLanguageModeling

MODEL = "distilbert/distilgpt2"
MAX_TOKENS, HELD_OUT_PARAGRAPHS = 64, 64


def step(model: nn.Module, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    # The loss is a mean over the predicted tokens, which are all but the first and the padding.
    # With their number as the weight, every token of a batch counts the same, in whichever slice.
    return {"loss": model(**batch).loss, "weight": batch["attention_mask"][:, 1:].sum()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 file, with blank lines between paragraphs")
    parser.add_argument("--model-dir", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()

    paragraphs = [p for p in args.text.read_text(encoding="utf-8-sig").split("\n\n") if p.strip()]
    if len(paragraphs) <= HELD_OUT_PARAGRAPHS:
        parser.error(f"{args.text} must have more than {HELD_OUT_PARAGRAPHS} paragraphs")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    tokens = tokenizer(paragraphs, truncation=True, max_length=MAX_TOKENS)
    data = Dataset.from_dict(tokens).train_test_split(HELD_OUT_PARAGRAPHS, shuffle=False)

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    result = holdfast.fit(
        model,
        step,
        data["train"],
        optimizer=optimizer,
        scheduler=torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, total_iters=args.steps),
        clip_norm=1.0,
        batch_size=8,
        steps=args.steps,
        eval_data=data["test"],
        collate_fn=DataCollatorForLanguageModeling(tokenizer, mlm=False),
        model_dir=args.model_dir,
        workers=args.workers,
    )

    if result.is_chief:
        print(f"validation loss {result.eval['loss']:.4f}")
        # `model` has the final weights already. Another program gets them like this.
        trained = AutoModelForCausalLM.from_pretrained(MODEL)
        trained.load_state_dict(load_file(args.model_dir / "export" / "model.safetensors"))
        prompt = tokenizer(paragraphs[-1], truncation=True, max_length=8, return_tensors="pt")
        written = trained.generate(**prompt, do_sample=True, max_new_tokens=40)
        print(tokenizer.decode(written[0]))


if __name__ == "__main__":
    main()
