// Calls /v1/ask. Every failure is thrown as an Error with a user-facing message.
import { parseJson } from "./dom.js";

const FIELD_LABELS = { question: "The question", answer: "The answer" };

export class ApiKeyError extends Error {}

function formatErrorMessage(status, message = "It gave no reason.") {
  const lengthError = message.match(/^`(\w+)(?:\.(\d+))?`.* at most (\d+) (characters|items)/);
  if (lengthError) {
    const [, field, index, maximum, unit] = lengthError;
    const limit = (+maximum).toLocaleString("en");
    if (unit === "items") return `There are too many ${field}: keep ${limit} at most.`;
    return `${index ? `Sample ${+index + 1}` : FIELD_LABELS[field]} is too long: shorten it to ${limit} characters.`;
  }
  if (status === 413) return "That is more text than the service takes at once. Paste less.";
  if (status === 429) return "The service is busy. Ask again in a moment.";
  return `There is no verdict. ${message[0].toUpperCase()}${message.slice(1).replaceAll("`", "")}`;
}

// Pasted texts come from another model, so the service's model must not add clarifications.
function buildMethodsQuery({ answer, passages, samples }) {
  if (samples) return "&methods=rsu,vne,risk";
  return answer || passages ? "&methods=risk" : "";
}

export async function fetchResult(record, key, signal) {
  if (!record.question.trim()) throw new Error("Type the question first.");
  if (record.samples?.length === 1) {
    throw new Error("One sample has nothing to be compared with. Paste at least two, or move it to “The answer to judge”.");
  }
  const invalidKeyError = new ApiKeyError("That key is wrong. Check it, and ask again.");
  if (/[^ -~]/.test(key)) throw invalidKeyError; // Not a valid header value.
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  let response, body;
  try {
    const request = { method: "POST", headers, body: JSON.stringify(record), signal };
    response = await fetch(`v1/ask?graph=true${buildMethodsQuery(record)}`, request);
    body = parseJson(await response.text());
  } catch {
    throw new Error("The service cannot be reached. Check that it is still running, and ask again.");
  }
  if (response.status === 401) throw key ? invalidKeyError : new ApiKeyError("This service needs its key. Enter it, and ask again.");
  if (!response.ok || !body) throw new Error(formatErrorMessage(response.status, body?.error?.message));
  return body;
}
