// DOM and formatting helpers. Users' and models' text is inserted only as text nodes.
export const $ = (id) => document.getElementById(id);
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const toText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

// `selector` is a tag name with optional classes, such as "p.muted".
export function createElement(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children);
  return node;
}

// Returns undefined if `text` is not valid JSON.
export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
