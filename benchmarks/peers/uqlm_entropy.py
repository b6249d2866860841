"""uqlm's semantic entropy. Runs in its own environment: rows in, seconds out."""

import json
import sys
import time

from uqlm import SemanticEntropy
from uqlm.nli import NLI

job = json.load(sys.stdin)
nli = NLI(nli_model_name=job["nli"], device="cpu")
for parameter in (nli.model.classifier.weight, nli.model.classifier.bias):
    parameter.data = parameter.data[[0, 2, 1]]  # uqlm assumes another order of labels.


def time_scoring(rows):
    start = time.perf_counter()
    # uqlm counts the answer as a sample. Passing the first sample as the answer keeps ten texts.
    SemanticEntropy(nli=nli, use_best=False, prompts_in_nli=False).score(
        [row["question"] for row in rows],
        [row["samples"][0] for row in rows],
        [row["samples"][1:] for row in rows],
        show_progress_bars=False,
    )
    return {"seconds": time.perf_counter() - start}


time_scoring([job["warm_up"]])
print(json.dumps({name: time_scoring(rows) for name, rows in job["sets"].items()}))
