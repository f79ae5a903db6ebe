"use strict";
// Elements and charts. Everything that a user wrote goes into text nodes, never into markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const isNumber = (value) => typeof value === "number";
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const thinned = (items, most) => items.filter((_, at) => at % Math.ceil(items.length / most) === 0);
const shortened = (text, most) => (text.length > most ? text.slice(0, most - 1) + "\u2026" : text);
const note = (text) => html("p", { class: "note" }, text);

function show(value, digits = 6) {
  if (isNumber(value)) {
    const size = Math.abs(value);
    if (Number.isInteger(value) && size < 1e12) return String(value);
    const rounded = Number(value.toPrecision(digits));
    return size < 1e-3 || size >= 1e12 ? rounded.toExponential() : String(rounded);
  }
  return value === null ? "" : typeof value === "string" ? value : JSON.stringify(value);
}

// Maps numbers to pixels. The scale is logarithmic for positive numbers crowded at the low end.
function scale(numbers, from, to, mayBeLog = true) {
  const sorted = Float64Array.from(numbers).sort();
  let [low, high] = [sorted[0], sorted[sorted.length - 1]];
  const isLog = mayBeLog && low > 0 && high > 30 * low && sorted[sorted.length >> 1] < high / 5;
  if (low === high) [low, high] = [low - (Math.abs(low) || 1), high + (Math.abs(low) || 1)];
  const bend = isLog ? Math.log10 : (number) => number;
  const span = bend(high) - bend(low);
  const place = (number) => from + ((to - from) * (bend(number) - bend(low))) / span;
  const power = 10 ** Math.floor(Math.log10(span / 5));
  const round = [1, 2, 5, 10].map((each) => each * power).find((each) => span / each <= 6);
  const step = isLog || numbers.every(Number.isInteger) ? Math.max(1, round) : round;
  const first = Math.ceil(bend(low) / step);
  const count = Math.min(Math.floor(bend(high) / step + 1e-9) - first + 1, 12) || 0;
  place.ticks = Array.from({ length: count }, (_, at) => (first + at) * step)
    .map((tick) => (isLog ? 10 ** tick : tick));
  if (isLog && span < 3) {
    const lowest = Math.floor(Math.log10(low));
    place.ticks = [0, 1, 2, 3].flatMap((at) => [1, 3].map((each) => each * 10 ** (lowest + at)))
      .filter((tick) => low <= tick && tick <= high);
  }
  return place;
}

function line(points, kind, label) {
  return svg("polyline", { class: kind, points: points.join(" ") }, svg("title", {}, label));
}

// `draw` gets a function from a point to its pixels.
function chart(points, xName, draw, height = 280, xMayBeLog = false) {
  const [width, left, bottom] = [560, 62, height - 40];
  const x = scale(points.map((point) => point[0]), left + 6, width - 16, xMayBeLog);
  const y = scale(points.map((point) => point[1]), bottom - 6, 14);
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" },
    y.ticks.flatMap((tick) => [
      svg("line", { class: "rule", x1: left, x2: width - 10, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, show(tick))]),
    x.ticks.map((tick) =>
      svg("text", { x: x(tick), y: bottom + 16, "text-anchor": "middle" }, show(tick))),
    svg("line", { class: "axis", x1: left, x2: width - 10, y1: bottom, y2: bottom }),
    svg("text", { x: (left + width) / 2, y: height - 4, "text-anchor": "middle" }, xName),
    draw(([a, b]) => [x(a).toFixed(1), y(b).toFixed(1)]));
}
