// The form: its input, submission and history navigation.
import { $, createElement, formatCount, parseJson } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { ApiKeyError, fetchResult } from "./request.js";
import { showResult } from "./result.js";
import { splitPassages, splitSamples } from "./split.js";

// The input's fields, with their elements' ids. They are stored, so the API key is not one of them.
const INPUT_IDS = { question: "question", answer: "answer-input", passages: "passages", samples: "samples" };
let abortController = null;

const readInput = () => Object.fromEntries(Object.entries(INPUT_IDS).map(([name, id]) => [name, $(id).value]));

// Pasted fields are included even if their <details> element is collapsed.
function buildRecord({ question, answer, passages, samples }) {
  const lists = Object.entries({ passages: splitPassages(passages), samples: splitSamples(samples) });
  return { question, answer: answer.trim() || undefined, ...Object.fromEntries(lists.filter(([, list]) => list.length)) };
}

// Storage may be full or disabled, and the page works without it.
function ignoreStorageErrors(operation) {
  try {
    return operation();
  } catch {
    return null;
  }
}

// Discards any visible or pending result, since it belongs to the previous input.
function handleInputChange() {
  abortController?.abort();
  $("result").hidden = $("error").hidden = $("progress").hidden = true;
  const { answer, passages, samples } = buildRecord(readInput());
  const counts = { passages: passages && formatCount(passages.length, "passage"), samples: samples && formatCount(samples.length, "sample") };
  for (const [id, count] of Object.entries(counts)) $(`${id}-count`).textContent = count ? `Read as ${count}.` : "";
  const pasted = [answer && "an answer", ...Object.values(counts)].filter(Boolean);
  $("pasted").textContent = pasted.length ? `(using ${pasted.join(", ")})` : "";
  const previousQuestion = history.state?.previousQuestion;
  $("back").hidden = !previousQuestion;
  $("back").textContent = `← Back to “${previousQuestion}”`;
  ignoreStorageErrors(() => sessionStorage.setItem("input", JSON.stringify(readInput())));
}

function setInput(input) {
  for (const [name, id] of Object.entries(INPUT_IDS)) $(id).value = input[name] ?? "";
  handleInputChange();
}

function showError(error) {
  $("error").textContent = error.message;
  $("error").hidden = false;
  if (error instanceof ApiKeyError) {
    $("key-line").hidden = false;
    $("key").focus();
  }
  $("error").scrollIntoView({ block: "nearest" });
}

const saveHistoryState = (state) => ignoreStorageErrors(() => history.replaceState({ previousQuestion: history.state?.previousQuestion, ...state }, ""));

async function submitForm() {
  handleInputChange();
  const { signal } = (abortController = new AbortController());
  const input = readInput();
  const record = buildRecord(input);
  const startTime = Date.now();
  const timer = setInterval(() => ($("elapsed").textContent = `${Math.round((Date.now() - startTime) / 1000)} s`), 500);
  $("activity").textContent = record.answer || record.samples ? "Checking what you pasted" : "Asking the service's model";
  $("elapsed").textContent = "";
  $("progress").hidden = false;
  $("progress").scrollIntoView({ block: "nearest" });
  saveHistoryState({ input });
  try {
    const result = await fetchResult(record, $("key").value.trim(), signal);
    $("progress").hidden = true;
    saveHistoryState({ input, result });
    showResult(record, result, submitClarification);
  } catch (error) {
    if (signal.aborted) return;
    $("progress").hidden = true;
    showError(error);
  } finally {
    clearInterval(timer);
  }
}

function submitClarification(question) {
  history.pushState({ previousQuestion: $("question").value }, "");
  setInput({ question });
  submitForm();
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  submitForm();
};
for (const id of Object.values(INPUT_IDS)) $(id).oninput = handleInputChange;
$("clear").onclick = () => setInput({ question: $("question").value });
$("back").onclick = () => history.back();
window.onpopstate = ({ state }) => {
  setInput(state?.input ?? {});
  if (state?.result) showResult(buildRecord(state.input), state.result, submitClarification);
};
for (const [name, input] of Object.entries(EXAMPLES)) {
  const button = createElement("button.chip", name);
  button.type = "button";
  button.onclick = () => {
    setInput(input);
    $("paste").open = Boolean(input.answer);
    submitForm();
  };
  $("examples").append(button, " ");
}
setInput(parseJson(ignoreStorageErrors(() => sessionStorage.getItem("input"))) ?? readInput());
