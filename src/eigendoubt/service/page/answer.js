// Renders the answer with a <mark> for each claim, which opens the claim's evidence.
import { $, createElement, parseJson, toText } from "./dom.js";

const STATUS_LABELS = { supported: "Supported", contradicted: "Contradicted", unsupported: "Not supported" };

function formatSourceName({ source, index }) {
  if (source === "context") return "The context";
  return `${{ passage: "Passage", sample: "Sample", verifier: "The verifier's sample" }[source]} ${index + 1}`;
}

function showEvidence(claim, mark, calibrated) {
  for (const other of $("answer").querySelectorAll("mark")) other.setAttribute("aria-expanded", other === mark);
  const { status, evidence, risk } = claim;
  const scale = calibrated ? "the estimated chance that it is wrong" : "a ranking from 0 to 1, not a probability";
  const quote = evidence ? createElement("blockquote", evidence.text) : "";
  const caption = evidence ? `${formatSourceName(evidence)} says:` : status === "unsupported" ? "Nothing backs it firmly enough." : "";
  $("evidence").className = status;
  $("evidence").replaceChildren(
    createElement("p", createElement("b", `${STATUS_LABELS[status]}.`), ` ${caption}`),
    quote,
    createElement("p.muted", `This claim's risk is ${risk.toFixed(2)}: ${scale}.`),
  );
  $("evidence").hidden = false;
}

function renderErrorSpans(codePoints, claim) {
  const nodes = [];
  let offset = claim.start;
  for (const [start, end] of claim.error_spans ?? []) {
    if (start < offset || end > claim.end) continue;
    nodes.push(codePoints.slice(offset, start).join(""), createElement("strong", codePoints.slice(start, end).join("")));
    offset = end;
  }
  return [...nodes, codePoints.slice(offset, claim.end).join("")];
}

function renderText(text, claims, createMark) {
  const codePoints = [...text]; // Offsets count code points, not UTF-16 units.
  const nodes = [];
  let offset = 0;
  for (const claim of claims.filter(({ start }) => start != null).sort((a, b) => a.start - b.start)) {
    if (claim.start < offset || claim.end > codePoints.length) continue;
    nodes.push(codePoints.slice(offset, claim.start).join(""), createMark(claim, ...renderErrorSpans(codePoints, claim)));
    offset = claim.end;
  }
  return [...nodes, codePoints.slice(offset).join("")];
}

function renderJson(value, claims, createMark, path = "", indent = "\n") {
  const claim = claims.find((other) => other.path === path);
  const markIfClaim = (text) => (claim ? createMark(claim, text) : text);
  if (typeof value !== "object" || !Object.keys(value ?? {}).length) return [markIfClaim(JSON.stringify(value))];
  const isArray = Array.isArray(value);
  const items = Object.entries(value).flatMap(([key, item], index) => [
    `${index ? "," : ""}${indent}  ${isArray ? "" : `${JSON.stringify(key)}: `}`,
    ...renderJson(item, claims, createMark, `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`, `${indent}  `),
  ]);
  return [markIfClaim(isArray ? "[" : "{"), ...items, indent, isArray ? "]" : "}"];
}

// Returns undefined if serializing the value would change `text`, as with a very long number.
function parseJsonLosslessly(text) {
  const value = parseJson(text);
  const stripWhitespace = (json) => json?.replace(/\s/g, "");
  return stripWhitespace(JSON.stringify(value)) === stripWhitespace(text) ? value : undefined;
}

function renderAnswer(answer, claims, createMark) {
  if (answer?.role === "assistant" || answer?.tool_calls) {
    const parts = Array.isArray(answer.content) ? answer.content : [{ text: answer.content ?? answer.refusal }];
    const calls = (answer.tool_calls ?? []).map(({ function: call }) => `${call?.name}(${toText(call?.arguments)})`);
    const text = renderText(parts.map((part) => part.text ?? "").join(""), claims, createMark);
    return [...text, createElement("pre", calls.join("\n"))];
  }
  const value = typeof answer !== "string" ? answer : claims.some(({ path }) => path) ? parseJsonLosslessly(answer) : null;
  return value ? [createElement("pre", ...renderJson(value, claims, createMark))] : renderText(answer ?? "", claims, createMark);
}

// The result must already be visible: this scrolls to the highest-risk claim and opens it.
export function showAnswer({ answer, claims, calibrated }) {
  const marks = new Map();
  function createMark(claim, ...content) {
    const node = createElement(`mark.${claim.status}`, ...content);
    const attributes = { role: "button", tabindex: 0, title: STATUS_LABELS[claim.status], "aria-controls": "evidence", "aria-expanded": false };
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.onclick = () => {
      showEvidence(claim, node, calibrated);
      $("evidence").scrollIntoView({ block: "nearest" });
    };
    node.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      node.click();
    };
    marks.set(claim, node);
    return node;
  }
  $("answer").replaceChildren(...renderAnswer(answer, claims, createMark));
  // A claim without offsets, such as a tool call's argument, is listed below the text.
  for (const claim of claims.filter((other) => !marks.has(other))) {
    $("answer").append(createElement("p", claim.path ? createElement("code", `${claim.path} `) : "", createMark(claim, claim.text)));
  }
  $("evidence").hidden = true;
  const [riskiestClaim] = claims.filter(({ status }) => status !== "supported").sort((a, b) => b.risk - a.risk);
  if (riskiestClaim) showEvidence(riskiestClaim, marks.get(riskiestClaim), calibrated);
  $("answer").scrollTop = riskiestClaim ? marks.get(riskiestClaim).offsetTop - 48 : 0;
}
