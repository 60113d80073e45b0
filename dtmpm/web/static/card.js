// One row, laid out for what it holds: a few values, hundreds of columns, or text to read.

import { state } from "./api.js";
import { count, h } from "./dom.js";

const LONG = 90;
const FEW = 6;
const MANY = 30;
const SNIPPET = 220;

let columnFilter = "";

function fieldsOf(row) {
  const fields = state.columns.map((column, at) => ({ ...column, value: row.cells[at] ?? "" }));
  const isProse = ({ is_text, value }) => is_text || value.length > LONG || value.includes("\n");
  // A title or a subject comes before the body.
  const prose = fields.filter(isProse).sort((a, b) => (a.value.length > LONG) - (b.value.length > LONG));
  return [fields.filter((field) => !isProse(field)), prose];
}

function field({ name, value }) {
  const shown = value === "" ? h("dd.gap", {}, "empty") : h("dd", { dir: "auto" }, value);
  return h("div", {}, h("dt", { title: name }, h("bdi", {}, name)), shown);
}

export function card(row, ...remarks) {
  const [short, prose] = fieldsOf(row);
  const density = short.length > MANY ? "many" : short.length <= FEW && !prose.length ? "few" : "some";
  const grid = h(`dl.fields.${density}`, {}, short.map(field));
  const narrow = (text) => {
    columnFilter = text;
    const wanted = text.toLowerCase().split(",").map((part) => part.trim()).filter(Boolean);
    short.forEach(({ name }, at) => {
      grid.children[at].hidden = wanted.length && !wanted.some((part) => name.toLowerCase().includes(part));
    });
  };
  const filter = density === "many" && h("input.column-filter", {
    type: "search",
    value: columnFilter,
    placeholder: `Filter ${count(short.length, "column")}`,
    "aria-label": "Show only columns whose names hold these words, separated by commas",
    oninput: (event) => narrow(event.target.value),
  });
  if (filter) narrow(columnFilter);
  return h(
    "article.card.row",
    { "data-id": row.id, "aria-label": `Row ${row.id}` },
    h("div.row-head", {}, h("h2", {}, "Row ", h("bdi", {}, row.id)), remarks, filter),
    short.length > 0 && grid,
    prose.length > 0 && h("dl.prose", {}, prose.map(field)),
  );
}

/** A line that stands for the row in a list. It starts near the first of `words`, and marks them. */
export function snippet(row, words = [], columns = []) {
  const [short, prose] = fieldsOf(row);
  const pattern = words.length && new RegExp(`(${words.map(literal).join("|")})`, "iu");
  const isWanted = ({ name, value }) => columns.includes(name) || Boolean(pattern && pattern.test(value));
  const fields = [...prose, ...short].filter(({ value }) => value).sort((a, b) => isWanted(b) - isWanted(a));
  const parts = [];
  let room = SNIPPET;
  for (const each of fields) {
    if (room <= 0) break;
    const start = Math.max(pattern ? each.value.search(pattern) - SNIPPET / 4 : 0, 0);
    const text = (start ? "…" : "") + each.value.slice(start, start + 2 * SNIPPET);
    const marked = pattern ? text.split(pattern).map((part, at) => (at % 2 ? h("mark", {}, part) : part)) : text;
    const name = short.includes(each) && h("bdi.muted", {}, `${each.name} `);
    parts.push(h("span", {}, name, h("bdi", {}, marked)), " ");
    room -= text.length + each.name.length;
  }
  return h("span.snippet", {}, parts);
}

function literal(word) {
  return word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
}
