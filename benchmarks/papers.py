"""Repeat the RSU paper's comparisons on recorded samples, and search its unspecified settings.

Usage: python -m benchmarks.papers DATA [PART...]
The parts are methods, ablations and sentences, on held-out rows; search, risk and cost, on
development rows.
"""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.common import PEER_NLI, WARMUP_RECORD, run_parts
from eigendoubt import Doubt, Evidence, measures
from eigendoubt.decision.features import compute_claim_features
from eigendoubt.evaluation import sweeps
from eigendoubt.evaluation.ranking_metrics import (
    RANKING_METRICS,
    bootstrap_metrics,
    compute_interval,
    compute_ranking_metrics,
)
from eigendoubt.evaluation.text_tables import format_with_interval
from eigendoubt.measures.arrays import CONTRADICTION, normalize_rows
from eigendoubt.measures.catalog import PUBLISHED_MEASURES
from eigendoubt.settings import DEFAULT_NLI
from training import fit_risk
from training.reporting import print_table
from training.splits import load_development_rows, load_held_out_rows

ScoreFunction = Callable[[Evidence], float]
# The paper's baselines, except `se`: most files have no log-probabilities.
BASELINES = ("dse", "kle", "ecc", "eigv", "deg", "due", "nss", "seu")
METHODS = ("rsu", "rsu_hard", *BASELINES, "vne", "pke", "snne")


@dataclass(frozen=True)
class DataSlice:
    """A subset of a file. The cost is quadratic in `sample_count` and linear in sample length."""

    title: str
    name: str
    row_count: int | None = None
    sample_count: int = 10
    step: int = 1
    max_sample_length: int = sys.maxsize  # Rows with a longer sample are excluded.
    select: Callable[[Path, str], list[dict]] = load_held_out_rows

    def load_rows(self, data_directory: Path) -> list[dict]:
        rows = self.select(data_directory, f"recorded/{self.name}")
        rows = [row for row in rows if max(map(len, row["samples"])) <= self.max_sample_length]
        return [
            {name: row[name] for name in ("question", "answer", "correct")}
            | {"samples": row["samples"][: self.sample_count]}
            for row in rows[: self.row_count : self.step]
        ]


FEW_WORDS = (
    DataSlice("Llama 3.3 70B", "llama33-triviaqa"),
    DataSlice("Llama 3.2 3B", "llama32-triviaqa"),
    DataSlice("Mistral 24B", "mistral24b-nq", row_count=120, max_sample_length=60),
    DataSlice("SmolLM2", "smollm2-triviaqa", row_count=200),
    DataSlice("Llama 2", "llama2-triviaqa", sample_count=5, max_sample_length=60),
)
SENTENCES = (
    DataSlice("Qwen2.5 3B", "qwen25-triviaqa", sample_count=5),
    DataSlice("GPT-3.5", "gpt35-nq", sample_count=5, step=3),  # The file is sorted by label.
)
GROUPS = {"Few words": FEW_WORDS, "Sentences": SENTENCES}
DEVELOPMENT = (
    DataSlice("Llama 3.3 70B", "llama33-triviaqa", select=load_development_rows),
    DataSlice("Llama 3.2 3B", "llama32-triviaqa", select=load_development_rows),
    DataSlice("Mistral 24B", "mistral24b-nq", max_sample_length=60, select=load_development_rows),
    DataSlice(
        "Llama 2",
        "llama2-triviaqa",
        row_count=120,
        max_sample_length=40,
        select=load_development_rows,
    ),
    DataSlice("Qwen2.5 3B", "qwen25-triviaqa", sample_count=5, select=load_development_rows),
)


@dataclass(frozen=True)
class ScoredSlice:
    rows: list[dict]
    evidence: list[Evidence]

    @property
    def wrong(self) -> np.ndarray:
        return np.array([not row["correct"] for row in self.rows])

    def compute_scores(self, score: ScoreFunction) -> list[float]:
        return [score(evidence) for evidence in self.evidence]

    def compute_metric(self, score: ScoreFunction, metric: str = "auroc") -> float:
        return 100 * compute_ranking_metrics(self.compute_scores(score), self.wrong)[metric]


@cache
def get_doubt(nli: str = DEFAULT_NLI, with_question: bool = False) -> Doubt:
    return Doubt(cache=True, nli=nli, params={"nli.with_question": with_question})


@cache
def score_slice(
    data_directory: Path, part: DataSlice, nli: str = DEFAULT_NLI, with_question: bool = False
) -> ScoredSlice:
    """Return the rows that have enough samples, with the evidence that all methods share."""
    engine, rows = get_doubt(nli, with_question).engine, part.load_rows(data_directory)
    outcomes = engine.assess_all(rows, engine.make_plan(["rsu", "dse"]))
    pairs = [(row, o.evidence) for row, o in zip(rows, outcomes, strict=True) if not o.error]
    return ScoredSlice(*map(list, zip(*pairs, strict=True)))


def bind_measure(name: str, **params: float) -> ScoreFunction:
    family = PUBLISHED_MEASURES[name].family
    return partial(PUBLISHED_MEASURES[name], params={f"{family}.{k}": v for k, v in params.items()})


def with_transform(
    score: ScoreFunction, transform: Callable[[Evidence], Evidence]
) -> ScoreFunction:
    return lambda evidence: score(replace(transform(evidence), shared={}))


def average_metric(
    files: Sequence[ScoredSlice], score: ScoreFunction, metric: str = "auroc"
) -> float:
    return float(np.mean([file.compute_metric(score, metric) for file in files]))


def select_best_method(
    files: Sequence[ScoredSlice], names: Sequence[str] = BASELINES, metric: str = "auroc"
) -> str:
    return max(names, key=lambda name: average_metric(files, bind_measure(name), metric))


def format_paired_gap(
    runs: Sequence[tuple[list[float], list[float], np.ndarray]], metric: str
) -> str:
    """Format the mean over files of `metric`(first) - `metric`(second), with its interval."""
    gaps, replicates, index = [], [], RANKING_METRICS.index(metric)
    for first, second, wrong in runs:
        gaps.append(
            compute_ranking_metrics(first, wrong)[metric]
            - compute_ranking_metrics(second, wrong)[metric]
        )
        bootstrapped = bootstrap_metrics(
            {"first": first, "second": second}, wrong, range(len(wrong))
        )
        replicates.append(bootstrapped["first"][index] - bootstrapped["second"][index])
    gap = {
        "gap": np.mean(gaps),
        "gap_ci": compute_interval(np.mean(replicates, axis=0)),
    }
    return format_with_interval(gap, "gap")


def format_gap(
    files: Sequence[ScoredSlice], first: ScoreFunction, second: ScoreFunction, metric: str = "auroc"
) -> str:
    return format_paired_gap(
        [(f.compute_scores(first), f.compute_scores(second), f.wrong) for f in files], metric
    )


def score_groups(data_directory: Path) -> dict[str, list[ScoredSlice]]:
    return {
        title: [score_slice(data_directory, part) for part in parts]
        for title, parts in GROUPS.items()
    }


def format_decimals(values: Sequence[float]) -> list[str]:
    return [f"{value:.1f}" for value in values]


def benchmark_methods(data_directory: Path) -> None:
    groups, rsu = score_groups(data_directory), bind_measure("rsu")
    for title, files in groups.items():
        sizes = zip(files, GROUPS[title], strict=True)
        lines = [["Rows × samples", *(f"{len(f.rows)} × {p.sample_count}" for f, p in sizes), ""]]
        for name in METHODS:
            aurocs = [file.compute_metric(bind_measure(name)) for file in files]
            lines.append([f"`{name}`", *format_decimals([*aurocs, np.mean(aurocs)])])
        print_table([title, *(part.title for part in GROUPS[title]), "Mean"], lines)

    def format_gap_to_best(
        files: list[ScoredSlice], names: Sequence[str], metric: str = "auroc"
    ) -> str:
        name = select_best_method(files, names, metric)
        return f"{format_gap(files, rsu, bind_measure(name), metric)} `{name}`"

    comparisons = {
        "The best of the paper's baselines": partial(format_gap_to_best, names=BASELINES),
        "The same, in AUARC": partial(format_gap_to_best, names=BASELINES, metric="auarc"),
        "The best of all other methods": partial(format_gap_to_best, names=METHODS[2:]),
        "`dse`": lambda files: format_gap(files, rsu, bind_measure("dse")),
        "`seu`": lambda files: format_gap(files, rsu, bind_measure("seu")),
        "`rsu_hard`": lambda files: format_gap(files, rsu, bind_measure("rsu_hard")),
        "`rsu.log_odds=0`": lambda files: format_gap(
            files, rsu, bind_measure("rsu", log_odds=False)
        ),
    }
    columns = [groups["Few words"][:3], *groups.values()]
    print_table(
        ["`rsu` minus", "Llama 3 and Mistral", *groups],
        [[title, *map(gap, columns)] for title, gap in comparisons.items()],
    )


def make_noise_transform(deviation: float) -> Callable[[Evidence], Evidence]:
    rng = np.random.default_rng(0)

    def transform(evidence: Evidence) -> Evidence:
        # Equal pairs get equal noise.
        rows = [evidence.samples.index(text) for text in evidence.samples]
        noise = rng.normal(0, deviation, evidence.entailment.shape)[np.ix_(rows, rows)]
        noisy_evidence = replace(evidence, entailment=evidence.entailment + noise)
        return replace(noisy_evidence, clusters=noisy_evidence.cluster_by_entailment())

    return transform


def benchmark_ablations(data_directory: Path) -> None:
    files = [score_slice(data_directory, part) for part in FEW_WORDS if part.sample_count == 10]
    lines = []

    def add_ablation(title: str, scores: dict[float, ScoreFunction]) -> None:
        aurocs = format_decimals([average_metric(files, score) for score in scores.values()])
        lines.append([title, ", ".join(f"{value:g}" for value in scores), ", ".join(aurocs)])

    for parameter, values in sweeps.SWEPT_PARAMETERS.items():
        family, key = parameter.split(".")
        name = "rsu" if family == "rsu" else "vne"
        add_ablation(
            f"`{parameter}`, for `{name}`", {v: bind_measure(name, **{key: v}) for v in values}
        )
    transforms = {
        "Samples": (lambda count: partial(sweeps.slice_evidence, count=count), (3, 5, 10)),
        "Noise": (make_noise_transform, (0, 2, 4)),
    }
    for (title, (transform, values)), name in product(transforms.items(), ("rsu", "deg", "dse")):
        add_ablation(
            f"{title}, for `{name}`",
            {v: with_transform(bind_measure(name), transform(v)) for v in values},
        )
    print_table(["Varied", "Values", "AUROC"], lines)


def randomize_entailment(evidence: Evidence) -> Evidence:
    return replace(
        evidence, entailment=np.random.default_rng(0).normal(0, 3, evidence.entailment.shape)
    )


def project_out_question(evidence: Evidence, questions: dict[str, np.ndarray]) -> Evidence:
    """Return `evidence` with the question's direction projected out of each embedding."""
    direction = questions[evidence.question]
    # The factor 0.999 keeps a sample that equals the question from becoming a zero vector.
    projections = np.outer(evidence.embeddings @ direction, direction)
    return replace(evidence, embeddings=normalize_rows(evidence.embeddings - 0.999 * projections))


def compute_contradiction_cosine(file: ScoredSlice) -> float:
    """Return the mean over rows of the cosine between mutually contradicting samples."""
    cosines = []
    for evidence in file.evidence:
        contradicts = evidence.entailment.argmax(axis=-1) == CONTRADICTION
        if (mutual := contradicts & contradicts.T).any():
            cosines.append((evidence.embeddings @ evidence.embeddings.T)[mutual].mean())
    return float(np.mean(cosines))


def compute_mean_length(evidence: Evidence) -> float:
    return float(np.mean([len(text) for text in evidence.samples]))


def compute_length_stratified_auroc(file: ScoredSlice, score: ScoreFunction) -> float:
    """Return the mean AUROC over the quartiles of sample length."""
    values, wrong = np.array(file.compute_scores(score)), file.wrong
    strata = np.array_split(np.argsort(file.compute_scores(compute_mean_length), kind="stable"), 4)
    return 100 * float(
        np.mean([compute_ranking_metrics(values[b], wrong[b])["auroc"] for b in strata])
    )


def compute_rsu_seu_correlation(file: ScoredSlice) -> float:
    return spearmanr(*(file.compute_scores(bind_measure(n)) for n in ("rsu", "seu"))).statistic


def benchmark_sentences(data_directory: Path) -> None:
    groups, engine = score_groups(data_directory), get_doubt().engine
    columns = {"Few words": groups["Few words"]} | {
        p.title: [score_slice(data_directory, p)] for p in SENTENCES
    }
    questions = list(
        {evidence.question for files in groups.values() for f in files for evidence in f.evidence}
    )
    vectors = normalize_rows(engine.loop.run_blocking(engine.models.embedder(questions)))
    remove_question = partial(
        project_out_question, questions=dict(zip(questions, vectors, strict=True))
    )
    rsu, deg = bind_measure("rsu"), bind_measure("deg")
    scores = {
        "`rsu`": rsu,
        "`rsu`, with random entailment": with_transform(rsu, randomize_entailment),
        "`rsu`, with the question taken out of the embeddings": with_transform(
            rsu, remove_question
        ),
        "`rsu`, with one axis for each entailment cluster in place of embeddings": with_transform(
            rsu,
            lambda evidence: replace(
                evidence, embeddings=np.eye(len(evidence.samples))[evidence.clusters]
            ),
        ),
        "`deg`": deg,
        "The samples' length alone": compute_mean_length,
    }
    lines = [
        [title, *format_decimals([average_metric(files, score) for files in columns.values()])]
        for title, score in scores.items()
    ]
    stratified = compute_length_stratified_auroc
    for title, measure, digit_count in (
        ("`rsu`, among rows of like length", partial(stratified, score=rsu), 1),
        ("`deg`, among rows of like length", partial(stratified, score=deg), 1),
        ("Cosine of samples that contradict each other", compute_contradiction_cosine, 2),
        ("Rank correlation of `rsu` with `seu`", compute_rsu_seu_correlation, 2),
    ):
        means = (np.mean([*map(measure, files)]) for files in columns.values())
        lines.append([title, *(f"{value:.{digit_count}f}" for value in means)])
    print_table(["", *columns], lines)


def benchmark_search(data_directory: Path) -> None:
    parts = [replace(part, sample_count=5) for part in DEVELOPMENT]
    parts[-1] = replace(parts[-1], max_sample_length=200)
    lines = []
    for with_question, nli in product((False, True), (DEFAULT_NLI, PEER_NLI)):
        # The question makes a pair five times as long, so it is tried on the cheapest files.
        files = [
            score_slice(data_directory, p, nli, with_question)
            for p in parts[: 2 if with_question else None]
        ]
        cells = [
            " / ".join(
                format_decimals(
                    [average_metric(subset, bind_measure(name)) for name in ("rsu", "deg")]
                )
            )
            for subset in (files[:2], files[2:3], files[3:4], files[4:])
            if subset
        ]
        lines.append([nli, "yes" if with_question else "no", *cells, *[""] * (4 - len(cells))])
    print_table(["Model", "Question", "Llama 3", *(part.title for part in parts[2:])], lines)

    files, lines = [score_slice(data_directory, part) for part in DEVELOPMENT], []
    grid = [
        {"log_odds": log_odds, "communities": communities, "tau": tau}
        for log_odds, communities, tau in product((0, 1), (0, 2, 3, 5), (1, 2, 5, 10, 20))
    ]
    aurocs = np.array(
        [[file.compute_metric(bind_measure("rsu", **point)) for point in grid] for file in files]
    )
    for index, (part, file) in enumerate(zip(DEVELOPMENT, files, strict=True)):
        best_index = np.delete(aurocs, index, axis=0).mean(axis=0).argmax()
        results = [
            aurocs[index, best_index],
            file.compute_metric(bind_measure("rsu", log_odds=False)),
        ]
        lines.append(
            [part.title, len(file.rows), *grid[best_index].values(), *format_decimals(results)]
        )
    print_table(["Left out", "Rows", *grid[0], "AUROC", "`rsu.log_odds=0`"], lines)


def compute_graph_entropy(evidence: Evidence, eta: float = 0.5) -> float:
    """Return the Rényi entropy of the fused graph's spectrum."""
    graph = measures.fused_graph(evidence.embeddings, evidence.entailment, eta=eta)
    return measures.renyi(np.linalg.eigvalsh(graph), 2)


def benchmark_risk(data_directory: Path) -> None:
    candidates: dict[str, ScoreFunction] = {
        "rsu": bind_measure("rsu"),
        "vne": bind_measure("vne"),
        "graph": compute_graph_entropy,
        "graph without embeddings": partial(compute_graph_entropy, eta=0),
    }
    engine, examples = get_doubt().engine, []
    for part in DEVELOPMENT:
        file = score_slice(data_directory, part)
        outcomes = engine.assess_all(file.rows, engine.make_plan("risk"))
        for outcome, evidence, wrong in zip(outcomes, file.evidence, file.wrong, strict=True):
            if (table := outcome.table) and table.rows and not table.no_claims:
                extra_features = {name: score(evidence) for name, score in candidates.items()}
                claims = [features | extra_features for features in compute_claim_features(table)]
                examples.append(fit_risk.Example(part.title, claims, wrong))
    baseline_logits, lines = fit_risk.compute_left_out_logits(examples), []
    wrong = {
        name: np.array([e.wrong for e in examples if e.source == name]) for name in baseline_logits
    }
    for names in [(), *zip(candidates), tuple(candidates)]:
        logits = fit_risk.compute_left_out_logits(examples, names)
        auroc = 100 * np.mean(
            [compute_ranking_metrics(logits[n], wrong[n])["auroc"] for n in baseline_logits]
        )
        gain = format_paired_gap(
            [(logits[n], baseline_logits[n], wrong[n]) for n in baseline_logits], "auroc"
        )
        lines.append([", ".join(names) or "nothing", f"{auroc:.1f}", gain])
    print_table([f"Added to `risk`, on {len(examples)} rows", "AUROC", "Gain"], lines)


def benchmark_cost(data_directory: Path) -> None:
    rows, lines = [row for part in DEVELOPMENT for row in part.load_rows(data_directory)[:6]], []
    for names in ("risk", "risk,vne", "risk,rsu"):
        with Doubt() as doubt:
            list(doubt.score([WARMUP_RECORD], names))
            start = time.process_time()
            list(doubt.score(rows, names))
            lines.append([f"`{names}`", f"{(time.process_time() - start) / len(rows):.2f}"])
    print_table(["Methods", f"Processor-seconds a record, of {len(rows)}"], lines)


if __name__ == "__main__":
    run_parts(
        __doc__,
        {
            "methods": benchmark_methods,
            "ablations": benchmark_ablations,
            "sentences": benchmark_sentences,
            "search": benchmark_search,
            "risk": benchmark_risk,
            "cost": benchmark_cost,
        },
    )
