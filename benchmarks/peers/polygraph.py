"""lm-polygraph's five measures. Runs in its own environment: rows in, seconds and scores out."""

import json
import sys
import time

from lm_polygraph import estimators
from lm_polygraph.stat_calculators import SemanticClassesCalculator, SemanticMatrixCalculator
from lm_polygraph.utils.deberta import MultilingualDeberta

job = json.load(sys.stdin)
nli = MultilingualDeberta(job["nli"], batch_size=10, device="cpu")
nli.deberta.float()  # Stored in fp16, which is slow on a CPU and fails in its measures.
methods = {
    "dse": estimators.SemanticEntropy(class_probability_estimation="frequency"),
    "kle": estimators.KernelLanguageEntropy(),
    "deg": estimators.DegMat(),
    "eigv": estimators.EigValLaplacian(),
    "ecc": estimators.Eccentricity(),
}


def time_scoring(rows):
    start = time.perf_counter()
    stats = {"sample_texts": [row["samples"] for row in rows]}
    for calculator in (SemanticMatrixCalculator(nli), SemanticClassesCalculator()):
        stats |= calculator(stats, [row["question"] for row in rows], None)
    scores = {name: list(map(float, method(stats))) for name, method in methods.items()}
    return {"seconds": time.perf_counter() - start, "scores": scores}


time_scoring([job["warm_up"]])
print(json.dumps({name: time_scoring(rows) for name, rows in job["sets"].items()}))
