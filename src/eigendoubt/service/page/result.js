// Renders a result: the verdict, the recommended next step, and the scores.
import { showAnswer } from "./answer.js";
import { $, createElement, formatCount, formatPercent, toText } from "./dom.js";
import { showSamples } from "./samples.js";

// For each cause: the headline, and the next step.
const ADVICE = {
  supported: ["The evidence supports this answer", ""],
  no_claims: ["There is nothing here to doubt", ""],
  ambiguous: ["Ask a more exact question", "Pick the reading that you meant, or reword the question."],
  contradicted: ["Do not use this answer as it is", "Correct the marked part, or check it against a source that you trust."],
  unsupported: ["Check this answer before you use it", "Look up the marked part, or paste a passage that would settle it."],
  miscited: ["A citation does not hold", "Look up the marked citation in the passages."],
  declined: ["The model gave no answer", "Give it passages to answer from, or ask another model."],
  cut_off: ["The answer is unfinished", "Ask for a shorter one, or raise the token limit."],
  unchecked: ["Check this answer yourself", "Treat it as unconfirmed, or ask again."],
};
const SCORE_DESCRIPTIONS = {
  risk: "How doubtful the answer's weakest claim is, from 0 to 1. It is not calibrated, so it is a ranking, not a probability.",
  ambiguity: "How strongly the question seems to have several meanings, from 0 to 1.",
  rsu: "Rényi spectral uncertainty: how far the samples spread over different meanings. Lower means more agreement.",
  vne: "Von Neumann entropy: how far apart the samples' embeddings lie. It is 0 when all are the same.",
};
const CALIBRATED_RISK_DESCRIPTION = "The estimated chance that the answer is wrong, calibrated on this service's labelled answers.";

// `reason` excludes the sample that was selected as the answer, but `meanings` includes it.
function formatReason({ reason, run }) {
  if (!run.answer_is_sample) return reason;
  return reason.replace(/^(\d+) of (\d+) samples agree with the answer/, (_, agreeingCount, otherCount) =>
    `${+agreeingCount + 1} of ${+otherCount + 1} samples give this answer: the one shown, and ${agreeingCount} of the other ${otherCount}`);
}

function describeProvenance(record, { run }) {
  const model = `the service's model${run.models?.model ? ` (${run.models.model.replace(/@[0-9a-f]{40}$/, "")})` : ""}`;
  const subject = record.answer ? "your answer" : record.samples ? "the most typical pasted sample" : `an answer from ${model}`;
  const sources = [
    record.passages && `your ${formatCount(record.passages.length, "passage")}`,
    record.samples
      ? record.answer ? `your ${formatCount(run.samples, "sample")}` : `the other ${run.samples - 1}`
      : run.samples && `${formatCount(run.samples, "sample")} from ${record.answer ? model : "it"}`,
  ].filter(Boolean);
  return `Judged ${subject}${sources.length ? `, against ${sources.join(" and ")}` : ""}.`;
}

function showScores({ scores, calibrated }) {
  const descriptions = calibrated ? { ...SCORE_DESCRIPTIONS, risk: CALIBRATED_RISK_DESCRIPTION } : SCORE_DESCRIPTIONS;
  const entries = Object.entries(descriptions).filter(([name]) => scores[name] != null);
  $("scores").replaceChildren(...entries.flatMap(([name, description]) => [
    createElement("dt", `${name} `, createElement("b", Math.abs(scores[name]).toFixed(2))),
    createElement("dd", description),
  ]));
}

function showUncertaintySplit({ total, aleatoric, epistemic }) {
  $("split-card").hidden = aleatoric == null;
  if (aleatoric == null) return;
  const scale = Math.max(total, Math.log(10));
  $("aleatoric-bar").style.width = formatPercent(aleatoric / scale);
  $("epistemic-bar").style.width = formatPercent(epistemic / scale);
  $("aleatoric").textContent = `Aleatoric, between readings of the question: ${aleatoric.toFixed(2)}`;
  $("epistemic").textContent = `Epistemic, within each reading: ${epistemic.toFixed(2)}`;
}

function showClarifications(clarifications, onClarification) {
  $("readings").hidden = clarifications.length < 2;
  $("readings").replaceChildren(...clarifications.map(({ question, answer, verdict }) => {
    const answerLabel = verdict === "answer" ? createElement("b.clamped", toText(answer)) : createElement("i", "no safe answer");
    const button = createElement("button", createElement("span", question), answerLabel);
    button.onclick = () => onClarification(question);
    return createElement("li", button);
  }));
}

export function showResult(record, result, onClarification) {
  const { verdict, cause, claims } = result;
  $("result").className = verdict;
  $("result").hidden = false;
  $("verdict").textContent = verdict;
  [$("advice").textContent, $("next").textContent] = ADVICE[cause];
  $("reason").textContent = formatReason(result);
  $("answer-title").textContent = verdict === "answer" ? "The answer" : "The answer in doubt";
  $("provenance").textContent = `${describeProvenance(record, result)}${claims.length ? " Select a marked part to see its evidence." : ""}`;
  showClarifications(verdict === "clarify" ? result.clarifications : [], onClarification);
  showAnswer(result);
  showSamples(result);
  showUncertaintySplit(result.scores);
  showScores(result);
  $("decision").focus({ preventScroll: true });
  $("answer-card").scrollIntoView({ block: "nearest" });
  $("decision").scrollIntoView({ block: "nearest" });
}
