// Splits a pasted text into samples or passages.
import { parseJson } from "./dom.js";

const HORIZONTAL_RULE = /^[ \t]*-{3,}[ \t]*$/m;
const BLANK_LINE = /\n\s*\n/;
const LIST_NUMBER = /^[ \t]*\(?(\d+)[.)][ \t]+/gm;
const BULLET = /^[-*•][ \t]+/;

const splitAndTrim = (text, separator) => text.split(separator).map((part) => part.trim()).filter(Boolean);

// Numbering that restarts denotes steps within each sample, not a list of samples.
function isNumberedList(text) {
  const matches = [...text.matchAll(LIST_NUMBER)];
  return matches.length > 1 && matches[0].index === 0 && matches.every((match, index) => +match[1] === index + 1);
}

export function splitPassages(text) {
  return splitAndTrim(text, HORIZONTAL_RULE.test(text) ? HORIZONTAL_RULE : BLANK_LINE);
}

// Splits at the highest-precedence separator that occurs in the text.
export function splitSamples(pastedText) {
  const text = pastedText.trim();
  const list = parseJson(text);
  if (Array.isArray(list)) return list;
  if (HORIZONTAL_RULE.test(text)) return splitAndTrim(text, HORIZONTAL_RULE);
  if (isNumberedList(text)) return splitAndTrim(text.replace(LIST_NUMBER, "\0"), "\0");
  const parts = splitAndTrim(text, BLANK_LINE.test(text) ? BLANK_LINE : "\n");
  return parts.every((part) => BULLET.test(part)) ? parts.map((part) => part.replace(BULLET, "")) : parts;
}
