"""Check that optimised inference keeps the scores of stock fp32 models and of lm-polygraph.

Usage: python -m benchmarks.fidelity DATA [PEER_DIRECTORY] [ROW_COUNT]
"""

from pathlib import Path

import numpy as np
from sentence_transformers import CrossEncoder, SentenceTransformer

from benchmarks.common import PEER_NLI, create_parser, run_peer
from eigendoubt import Doubt, Settings
from eigendoubt.evaluation.ranking_metrics import compute_ranking_metrics
from eigendoubt.models.local.cross_encoder import HubEntailer
from eigendoubt.models.local.embedder import HubEmbedder
from eigendoubt.models.local.hub import MODEL_REVISIONS
from tests.support.bf16 import Bf16Arithmetic, load_in_bf16
from training.reporting import print_table
from training.splits import load_recorded_rows

METHODS = [
    *("rsu", "rsu_hard", "vne", "se", "dse", "nss", "kle"),
    *("deg", "eigv", "ecc", "due", "seu", "pke", "risk"),
]


class StockEncoders:
    identity = "stock fp32"

    def __init__(self) -> None:
        self.nli = CrossEncoder(PEER_NLI)
        self.embedder = SentenceTransformer(
            Settings.embedder, revision=MODEL_REVISIONS[Settings.embedder]
        )

    def entail(self, pairs):
        return self.nli.predict(list(pairs), batch_size=64)[:, [0, 2, 1]]

    def embed(self, texts):
        return self.embedder.encode(list(texts))


class EmulatedBf16Encoders:
    """The package's encoders, with the rounding of a CPU that supports bf16."""

    identity = "emulated bf16"

    def __init__(self) -> None:
        self.nli = load_in_bf16(HubEntailer(PEER_NLI, "cpu"))
        self.embedder = load_in_bf16(HubEmbedder(Settings.embedder, "cpu"))

    def entail(self, pairs):
        with Bf16Arithmetic():
            return self.nli.entail(pairs)

    def embed(self, texts):
        with Bf16Arithmetic():
            return self.embedder.embed(texts)


def compute_labels_and_aurocs(
    rows: list[dict], encoders: object = None
) -> tuple[np.ndarray, np.ndarray]:
    with Doubt(
        cache=True, **({"nli": encoders, "embedder": encoders} if encoders else {"nli": PEER_NLI})
    ) as doubt:
        outcomes = list(doubt.engine.assess_all(rows, doubt.engine.make_plan(METHODS)))
    labels_by_pair = {
        (a, b): label
        for evidence in (outcome.evidence for outcome in outcomes)
        for a, row in zip(evidence.samples, evidence.entailment.argmax(axis=-1), strict=True)
        for b, label in zip(evidence.samples, row, strict=True)
        if a != b
    }
    wrong = [not row["correct"] for row in rows]
    scores = [[outcome.scores[name] for outcome in outcomes] for name in METHODS]
    aurocs = [100 * compute_ranking_metrics(values, wrong)["auroc"] for values in scores]
    return np.array(list(labels_by_pair.values())), np.array(aurocs)


def compare_with_stock(rows: list[dict]) -> None:
    expected_labels, expected_aurocs = compute_labels_and_aurocs(rows, StockEncoders())
    lines = []
    for name, encoders in {
        "This machine's": None,
        "bf16, emulated": EmulatedBf16Encoders(),
    }.items():
        labels, aurocs = compute_labels_and_aurocs(rows, encoders)
        auroc_drops = expected_aurocs - aurocs
        worst = f"{auroc_drops.max():.2f} (`{METHODS[auroc_drops.argmax()]}`)"
        lines.append([name, f"{(labels == expected_labels).mean():.2%} of {len(labels):,}", worst])
    print_table(["Arithmetic", "Entailment labels that agree", "Largest fall in AUROC"], lines)


def compare_with_polygraph(rows: list[dict], peer_directory: Path) -> None:
    """Compare the scores at lm-polygraph's softmax temperature, which is 1."""
    expected = run_peer(peer_directory, "polygraph", {"rows": rows})["rows"]["scores"]
    graph_methods = ("deg", "eigv", "ecc")
    doubt = Doubt(
        cache=True, nli=PEER_NLI, params={f"{name}.temperature": 1 for name in graph_methods}
    )
    actual = [result.scores for result in doubt.score(rows, ["dse", *graph_methods])]
    gaps = {
        name: max(abs(s[name] - t) for s, t in zip(actual, expected[name], strict=True))
        for name in actual[0]
    }
    print_table(
        ["Method", "Largest difference"], [[name, f"{gap:.4f}"] for name, gap in gaps.items()]
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer_directory", nargs="?", type=Path, default=".peers")
    parser.add_argument("row_count", nargs="?", type=int, default=500)
    arguments = parser.parse_args()
    rows = load_recorded_rows(arguments.data, "smollm2-triviaqa")
    complete_rows = [row for row in rows if all(row["samples"])]
    compare_with_polygraph(complete_rows[:30], arguments.peer_directory.resolve())
    compare_with_stock(rows[: arguments.row_count])


if __name__ == "__main__":
    main()
