"""Fit an adapter's role output to convergence, with everything else frozen.

A short training run leaves it far from that, and a missed refusal would get the verdict `answer`.
"""

import random
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from eigendoubt.models.local.checker import TrainedChecker
from eigendoubt.models.local.checker_head import ROLE_LAYER, index_segments, pool_segments
from eigendoubt.schema.check import REFUSAL_PROBE

from .examples import UNKNOWN, encode_record
from .records import is_multilingual, make_role_records
from .scenarios import Record, load_scenarios, render_record

# The share of each kind's scenarios that is used. Long ones cost most, and hold mostly claims.
SCENARIO_SHARES = {"replies": 0.6, "assistant": 0.15, "conditions": 0.1, "languages": 0.2}
ENGLISH_SHARE = 0.25  # Of the English records, for the multilingual model.
INVERSE_L2_STRENGTH = 0.02


def select_records(multilingual: bool) -> list[Record]:
    rng = random.Random(0)
    records = [record for record in make_role_records(rng) if record["answer"] != REFUSAL_PROBE]
    rng.shuffle(records)
    records = list({record["answer"][:25]: record for record in records}.values())
    for scenario in load_scenarios("train"):
        if rng.random() < SCENARIO_SHARES.get(scenario["task"], 0):
            records.append(render_record(scenario))
    if multilingual:
        return [r for r in records if is_multilingual(r) or rng.random() < ENGLISH_SHARE]
    return [record for record in records if not is_multilingual(record)]


@torch.inference_mode()
def fit_role_output(base_model: str, adapter_path: Path, multilingual: bool) -> None:
    checker = TrainedChecker(english=not multilingual)
    checker.name, checker.adapter_path = base_model, adapter_path
    tokenizer, model, packed, head = checker.loaded
    rows, labels, groups = [], [], []
    for record in select_records(multilingual):
        for example in encode_record(0, record, tokenizer):
            encoded = example.encoded
            embeddings = head.embed_features(torch.tensor(encoded.features, device=model.device))
            [states] = packed.compute_hidden_states([encoded.ids], [ROLE_LAYER], embeddings)
            rows.append(pool_segments(states, *index_segments([encoded], [0], model.device)).cpu())
            labels += example.roles
            groups += [record["question"]] * len(example.roles)
    is_known = np.array(labels) != UNKNOWN
    features, roles = torch.cat(rows).numpy()[is_known], np.array(labels)[is_known]
    mean, scale = features.mean(0), features.std(0) + 1e-3
    features = (features - mean) / scale
    classifier = LogisticRegression(C=INVERSE_L2_STRENGTH, class_weight="balanced", max_iter=300)
    predicted = cross_val_predict(
        classifier, features, roles, groups=np.array(groups)[is_known], cv=GroupKFold(4)
    )
    recalls = [round(float((predicted[roles == role] == role).mean()), 3) for role in range(3)]
    print(f"cross-validated recall of claims, non-claims and refusals: {recalls}", flush=True)
    weight = classifier.fit(features, roles).coef_ / scale
    tensors = {name: value.clone() for name, value in load_file(adapter_path).items()}
    tensors["head.role_output.weight"] = torch.tensor(weight).float().contiguous()
    tensors["head.role_output.bias"] = torch.tensor(classifier.intercept_ - weight @ mean).float()
    save_file(tensors, adapter_path)
