"""Train a checker adapter on a processor or a GPU. The same command resumes a stopped run.

Usage: python -m training.checker.train DATA/training OUTPUT_DIRECTORY [--multilingual]
"""

import argparse
import json
import math
import os
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from sklearn.metrics import roc_auc_score
from transformers import AutoTokenizer

from eigendoubt.models.local.hub import MODEL_REVISIONS
from eigendoubt.models.local.precision import choose_device
from eigendoubt.settings import DEFAULT_NLI, MULTILINGUAL_NLI

from .examples import Example, encode_record
from .model import TrainableChecker, compute_loss
from .records import build_development_records, build_training_records
from .roles import fit_role_output
from .scenarios import Record

MAX_EXAMPLE_TOKENS = 2048
MAX_BATCH_EXAMPLES = 64
CHECKPOINT_SECONDS = 60
TEACHER_WEIGHT = 0.6
WARMUP_SHARE = 0.04


@cache
def load_tokenizer(name: str) -> Any:
    return AutoTokenizer.from_pretrained(name, revision=MODEL_REVISIONS.get(name))


def _encode_indexed(name: str, indexed: tuple[int, Record]) -> list[Example]:
    examples = encode_record(*indexed, load_tokenizer(name))
    # Arrays take a fraction of the memory of lists.
    return [
        example._replace(
            encoded=example.encoded._replace(
                ids=np.array(example.encoded.ids, np.int32),  # type: ignore[arg-type]
                features=np.array(example.encoded.features, np.int8),  # type: ignore[arg-type]
            )
        )
        for example in examples
        if len(example.encoded.ids) <= MAX_EXAMPLE_TOKENS
    ]


def encode_records(records: Sequence[Record], name: str) -> list[Example]:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    load_tokenizer(name)
    with ProcessPoolExecutor() as pool:
        encoded = pool.map(partial(_encode_indexed, name), enumerate(records), chunksize=200)
        return [example for examples in encoded for example in examples]


def make_batches(examples: Sequence[Example], token_budget: int, seed: int) -> list[list[Example]]:
    """Return shuffled batches of examples of similar length."""
    rng = random.Random(seed)
    batches: list[list[Example]] = [[]]
    longest = 0
    for example in sorted(examples, key=lambda e: len(e.encoded.ids) * rng.uniform(0.96, 1.04)):
        longest = max(longest, len(example.encoded.ids))
        size = len(batches[-1])
        if size and ((size + 1) * longest > token_budget or size == MAX_BATCH_EXAMPLES):
            batches.append([])
        batches[-1].append(example)
    rng.shuffle(batches)
    return batches


@torch.no_grad()
def predict_errors(
    model: TrainableChecker, examples: Sequence[Example], token_budget: int
) -> dict[str, list[float]]:
    """Return each segment's error logit, by example key."""
    model.eval()
    logits: dict[str, list[float]] = {}
    for batch in make_batches(examples, token_budget, 0):
        values = iter(model([example.encoded for example in batch]).error.tolist())
        logits |= {e.key: [round(next(values), 2) for _ in e.errors] for e in batch}
    return logits


def compute_aurocs(logits: dict[str, list[float]], records: Sequence[Record]) -> dict[str, float]:
    """Return each task's AUROC for finding wrong answers by their summed odds of an error."""
    odds: dict[int, float] = defaultdict(float)
    for key, values in logits.items():
        odds[int(key.partition(":")[0])] += sum(map(math.exp, values))
    by_task = defaultdict(list)
    for index, value in odds.items():
        by_task[records[index]["task"]].append((not records[index]["correct"], value))
    return {
        task: round(100 * roc_auc_score(*zip(*rows, strict=True)), 1)
        for task, rows in sorted(by_task.items())
    }


def blend_labels(example: Example, teacher: dict[str, list[float]]) -> Example:
    if example.key not in teacher:
        return example
    probabilities = 1 / (1 + np.exp(-np.array(teacher[example.key])))
    errors = TEACHER_WEIGHT * probabilities + (1 - TEACHER_WEIGHT) * np.array(example.errors)
    return example._replace(errors=errors.tolist())


def train_model(
    model: TrainableChecker, batches: Sequence[list[Example]], arguments: argparse.Namespace
) -> None:
    """The learning rate reaches 0 at the last batch or at `--max-seconds`, whichever is first."""
    rate, checkpoint_path = arguments.learning_rate, arguments.output / "checkpoint.pt"
    trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
    updates = [value for name, value in trained.items() if name.startswith("base.")]
    outputs = [value for name, value in trained.items() if "_output." in name]
    optimizer = torch.optim.AdamW(
        [
            {"params": updates, "peak": rate},
            {"params": outputs, "peak": 5e-4},
            {"params": model.head.feature_embedding.parameters(), "peak": 3e-3},
        ],
        weight_decay=0.01,
        fused=True,
    )
    step, elapsed = 0, 0.0
    if checkpoint_path.exists():
        step, elapsed, weights, optimizer_state = torch.load(checkpoint_path, model.base.device)
        model.load_state_dict(weights, strict=False)
        optimizer.load_state_dict(optimizer_state)
    model.train(model.base.device.type != "cpu")  # Dropout is slow on a processor.
    start, saved_at, losses = time.monotonic() - elapsed, elapsed, []
    while (progress := max(step / len(batches), elapsed / arguments.max_seconds)) < 1:
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * min(progress / WARMUP_SHARE, 1 - progress)
        output = model([example.encoded for example in batches[step]])
        loss = compute_loss(output, batches[step])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
        step, elapsed = step + 1, time.monotonic() - start
        if elapsed - saved_at > CHECKPOINT_SECONDS or step in (50, len(batches)):
            partial_path = checkpoint_path.with_suffix(".partial")
            torch.save((step, elapsed, trained, optimizer.state_dict()), partial_path)
            partial_path.replace(checkpoint_path)
            mean_loss = torch.stack(losses).mean()
            print(
                f"step {step} of {len(batches)}, {elapsed:.0f} s, loss {mean_loss:.3f}", flush=True
            )
            saved_at, losses = elapsed, []


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the public training sets")
    parser.add_argument("output", type=Path, help="the directory for the checkpoint and adapter")
    parser.add_argument("--multilingual", action="store_true", help="add the other languages")
    parser.add_argument("--base-model", help="default: the English or multilingual default model")
    parser.add_argument("--adapter", type=Path, help="the adapter to start from")
    parser.add_argument("--teacher", type=Path, help="a labels.json to distil from")
    parser.add_argument("--write-labels", action="store_true", help="write labels.json")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rank", type=int, default=20)
    parser.add_argument("--learning-rate", type=float, default=6e-4)
    parser.add_argument("--batch-tokens", type=int, default=16_000)
    parser.add_argument("--max-seconds", type=float, default=math.inf)
    parser.add_argument("--limit", type=int, help="use a random subset of this many records")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    name = arguments.base_model or (MULTILINGUAL_NLI if arguments.multilingual else DEFAULT_NLI)
    records, development = (
        build(arguments.data, arguments.multilingual)
        for build in (build_training_records, build_development_records)
    )
    if arguments.limit:
        records = random.Random(0).sample(records, arguments.limit)
        development = random.Random(0).sample(development, arguments.limit // 4)
    examples, development_examples = (encode_records(part, name) for part in (records, development))
    token_count = sum(len(example.encoded.ids) for example in examples)
    print(f"{len(examples)} examples, {token_count / 1e6:.1f}M tokens an epoch", flush=True)
    if arguments.teacher:
        teacher = json.loads(arguments.teacher.read_bytes())
        examples = [blend_labels(example, teacher) for example in examples]
    batches = [
        batch
        for epoch in range(arguments.epochs)
        for batch in make_batches(examples, arguments.batch_tokens, 100 * arguments.seed + epoch)
    ]
    torch.manual_seed(arguments.seed)
    torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN builds a plan for each new shape.
    model = TrainableChecker(name, arguments.rank, choose_device(arguments.device))
    if arguments.adapter:
        model.load_adapter(load_file(arguments.adapter))
    train_model(model, batches, arguments)
    save_file(model.export_adapter(), arguments.output / "adapter.safetensors")
    fit_role_output(name, arguments.output / "adapter.safetensors", arguments.multilingual)
    logits = predict_errors(model, development_examples, 2 * arguments.batch_tokens)
    print(json.dumps(compute_aurocs(logits, development)), flush=True)
    if arguments.write_labels:
        labels = predict_errors(model, examples, 2 * arguments.batch_tokens)
        (arguments.output / "labels.json").write_text(json.dumps(labels))


if __name__ == "__main__":
    main()
