// Search all the rows by words and values, to find a first example of a rare class.

import { ask, state } from "./api.js";
import { snippet } from "./card.js";
import { count, empty, form, h, heading, number, put } from "./dom.js";
import { rowList } from "./list.js";

const PAGE = 30;
const OPERATORS = { contains: "contains", "=": "is", "!=": "is not", "<": "<", "<=": "≤", ">": ">", ">=": "≥" };

function condition() {
  const option = ([value, text]) => h("option", { value }, text);
  const line = h(
    "div.line.condition",
    {},
    h("select", { "aria-label": "Column" }, state.columns.map(({ name }) => option([name, name]))),
    h("select", { "aria-label": "Comparison" }, Object.entries(OPERATORS).map(option)),
    h("input", { "aria-label": "Value", placeholder: "Value", maxlength: 200 }),
    h("button.icon", { type: "button", "aria-label": "Remove this filter", onclick: () => line.remove() }, "×"),
  );
  return line;
}

export function findScreen() {
  const box = h("input", { type: "search", "aria-label": "Words to find", placeholder: "Words, a number or an id", maxlength: 200 });
  const conditions = h("div");
  const status = h("div.list-foot", { role: "status" });
  let query = null;

  const addCondition = () => conditions.appendChild(condition()).firstChild.focus();
  const words = () => [...query.text.split(/\s+/), ...query.conditions.filter(([, how]) => how === "contains").map((each) => each[2])];
  const rows = rowList(
    (list) => h(
      "div.narrow",
      {},
      heading("Find", "Look through all the rows, for instance for a first example of a rare class."),
      form(
        { role: "search" },
        start,
        h("div.line", {}, box, h("button", { type: "button", onclick: addCondition }, "Add a filter"), h("button.primary", {}, "Search")),
        conditions,
      ),
      list,
      status,
    ),
    { describe: (row) => snippet(row, words().filter(Boolean), query.conditions.map(([name]) => name)) },
  );

  function start() {
    const chosen = [...conditions.children].map((line) => [...line.children].slice(0, 3).map(({ value }) => value));
    rows.clear();
    search((query = { text: box.value, conditions: chosen, start: 0 }));
  }

  // The server looks through a part of the rows at a time, so a long search shows progress and can be stopped.
  async function search(mine) {
    const first = rows.size();
    let stopped = false;
    const [bar, line] = [h("progress", { max: state.rows, "aria-label": "Searching" }), h("span", {}, "Searching…")];
    put(status, bar, line, h("button", { onclick: () => (stopped = true) }, "Stop"));
    try {
      while (mine.start < state.rows && rows.size() < first + PAGE && !stopped) {
        const found = await ask("search", { ...mine, limit: first + PAGE - rows.size() });
        if (mine !== query) return;
        const wasEmpty = rows.size() === first;
        rows.add(found.rows);
        if (wasEmpty && found.rows.length) rows.focus(first);
        bar.value = mine.start = found.stop;
      }
    } catch (error) {
      return put(status, empty("That search cannot be made", error.message));
    }
    const matches = `${count(rows.size(), "row")} found`;
    if (mine.start < state.rows) {
      const more = h("button", { onclick: () => search(mine) }, "Find more");
      put(status, h("span", {}, `${matches} in the first ${number(mine.start)} of ${number(state.rows)}.`), more);
    } else if (rows.size()) put(status, `${matches}.`);
    else put(status, empty("No row matches", "A row must hold every word and pass every filter. Try fewer."));
  }

  put(status, empty("Search the whole table", "Press a class's key on a result to label it, or Enter to open it."));
  return { ...rows, enter: () => rows.size() || box.focus() };
}
