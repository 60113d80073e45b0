// Elements are built here and never parsed from strings, so users' text stays text.

const SVG = "http://www.w3.org/2000/svg";
const COLOURS = 10;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

/** Replace an element's children. Lists are flattened; false and null are left out. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/** h("p.note", {id: "x"}, "text") */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

/** Return a function that redraws only for new values, so that polling disturbs neither focus nor selection. */
export function whenChanged(draw) {
  let drawn;
  return (...values) => {
    const key = JSON.stringify(values);
    if (key === drawn) return;
    drawn = key;
    draw(...values);
  };
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const range = ([low, high], digits = 0) => `${(100 * low).toFixed(digits)}–${percent(high, digits)}`;
export const colour = (index) => `colour-${Math.max(index, 0) % COLOURS}`;
export const key = (text) => h("kbd", { "aria-hidden": "true" }, text);

export function className(name, classes) {
  const dot = h(`i.dot.${colour(classes.findIndex((each) => each.name === name))}`);
  return h("span.class-name", {}, dot, h("bdi", {}, name));
}

export function empty(title, text, ...actions) {
  return h("div.empty", {}, h("h2", {}, title), text && h("p", {}, text), h("div.actions", {}, actions));
}

/** `step` is the server's account of a pass: its title, and how many of its blocks are done. */
export function loading(title, step) {
  const known = step && step.total > 1;
  const bar = h("progress", { "aria-label": title, max: known && step.total, value: known && step.done });
  const detail = step ? step.title + (known ? `: ${percent(step.done / step.total)}` : "") : "\u00a0";
  return h("div.empty", { "aria-busy": "true" }, h("h2", {}, title), bar, h("p", {}, detail));
}

export function heading(title, text) {
  return h("div.heading", {}, h("h1", {}, title), text && h("p", {}, text));
}

export function form(attributes, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.target.elements);
  };
  return h("form", { ...attributes, onsubmit }, children);
}

export function tile(title, value, note) {
  return h("div.tile", {}, h("dt", {}, title), h("dd", {}, h("strong", {}, value), h("span", {}, note)));
}

export function table(caption, names, rows) {
  const head = h("tr", {}, names.map((name) => h("th", { scope: "col" }, name)));
  const line = ([first, ...rest]) =>
    h("tr", {}, h("th", { scope: "row" }, first), rest.map((cell) => h("td", {}, cell)));
  return h("table", { "aria-label": caption }, h("thead", {}, head), h("tbody", {}, rows.map(line)));
}

export function say(...message) {
  put(document.querySelector("#said"), message);
}

export function complain(error) {
  const box = document.querySelector("#problem");
  const close = h("button.icon", { "aria-label": "Dismiss", onclick: () => put(box) }, "×");
  put(box, error && [h("span", {}, error.message), close]);
}

export function section(title, text, ...children) {
  return h("section.card.stack", {}, h("div", {}, h("h2", {}, title), h("p.muted", {}, text)), children);
}
