// Renders the samples: as clusters, and as a similarity graph.
import { $, createElement, formatPercent, toText } from "./dom.js";

const CLUSTER_COLORS = ["#3a86c0", "#e08a2e", "#3fa37a", "#c75b7a", "#8a6fd1", "#a08560", "#3aa7b5", "#8b949a"];
const getClusterColor = (clusterIndex) => CLUSTER_COLORS[Math.min(clusterIndex, CLUSTER_COLORS.length - 1)];

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function showMeanings(meanings, nodes, sampleCount) {
  $("meanings").replaceChildren(...meanings.map(({ text, share }, index) => {
    const bar = createElement("div.bar");
    Object.assign(bar.style, { width: formatPercent(share), background: getClusterColor(index) });
    const variants = nodes.filter((node) => node.meaning === index && !text.includes(node.text));
    const variantList = variants.length ? createElement("p.muted.clamped", `also: ${variants.map((node) => node.text).join(" · ")}`) : "";
    const count = createElement("b", `${Math.round(share * sampleCount)} of ${sampleCount}`);
    return createElement("li", createElement("p.share", createElement("span.clamped", toText(text)), count), bar, variantList);
  }));
}

function showGraph(nodes, weights, sampleCount) {
  const sortedNodes = [...nodes].sort((a, b) => a.meaning - b.meaning || b.count - a.count);
  const vertices = sortedNodes.map((node, index) => {
    const angle = 2 * Math.PI * index / sortedNodes.length + Math.PI;
    const [x, y] = [78 * Math.cos(angle), 95 * Math.sin(angle)];
    return { node, x, y, matrixIndex: nodes.indexOf(node), radius: 4 + 16 * Math.sqrt(node.count / sampleCount) };
  });
  const edges = vertices.flatMap((a, index) => vertices.slice(0, index).map((b) => {
    const weight = weights[a.matrixIndex][b.matrixIndex];
    return createSvgElement("line", {
      x1: a.x, y1: a.y, x2: b.x, y2: b.y, "stroke-width": 0.6 + 4 * weight, opacity: 0.1 + 0.7 * weight,
    });
  }));
  const vertexElements = vertices.flatMap(({ node, x, y, radius }) => {
    const side = x < -1 ? -1 : 1;
    const label = node.text.length > 14 ? `${[...node.text].slice(0, 13).join("")}…` : node.text;
    const position = { x: x + side * (radius + 4), y, "text-anchor": side < 0 ? "end" : "start" };
    const circle = createSvgElement("circle", { cx: x, cy: y, r: radius, fill: getClusterColor(node.meaning) }, createSvgElement("title", {}, node.text));
    return vertices.length > 20 ? [circle] : [circle, createSvgElement("text", position, label)];
  });
  $("graph").replaceChildren(...edges, ...vertexElements);
}

export function showSamples({ meanings = [], graph, run }) {
  const { nodes = [], weights } = graph ?? {};
  $("meanings-card").hidden = !meanings.length;
  $("graph-card").hidden = nodes.length < 2;
  $("meanings-card").classList.toggle("wide", $("graph-card").hidden);
  showMeanings(meanings, nodes, run.samples);
  showGraph(nodes, weights, run.samples);
}
