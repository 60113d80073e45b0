// The answers given so far, with those that the model doubts first.

import { ask, state } from "./api.js";
import { complain, count, empty, h, heading, loading, number, put, whenChanged } from "./dom.js";
import { rowList } from "./list.js";

export function reviewScreen() {
  const option = (value, text) => h("option", { value }, text);
  const onchange = () => load(0);
  const order = h("select", { onchange }, option("doubt", "Doubtful first"), option("time", "Newest first"));
  const only = h("select", { onchange });
  const status = h("div.list-foot", { role: "status" });
  const rows = rowList((list) => h(
    "div.narrow",
    {},
    heading("Review", "A label is doubtful when the model, fitted without it, finds it far less likely than a blind guess."),
    h("div.line", {}, h("label", {}, "Order", order), h("label", {}, "Show", only)),
    list,
    status,
  ));
  let latest = 0;

  async function load(start, moveFocus = false) {
    const mine = ++latest;
    put(status, loading("Loading the labels"));
    const [kind, name] = JSON.parse(only.value);
    try {
      const found = await ask("review", { order: order.value, skipped: kind === "skipped", label: name, start });
      if (mine !== latest) return;
      if (!start) rows.clear();
      rows.add(found.rows);
      if (moveFocus) rows.focus(start);
      const more = rows.size() < found.total && h("button", { onclick: () => load(rows.size(), true) }, "Show more");
      const link = h("a.button", { href: "#label" }, "Label some rows");
      if (found.total) put(status, h("span", {}, `${number(rows.size())} of ${count(found.total, "row")}`), more);
      else put(status, empty("Nothing here yet", "The rows that you label or skip are listed here.", link));
    } catch (error) {
      put(status);
      complain(error);
    }
  }

  const drawChoices = whenChanged((names) => {
    const choice = (kind, name, text) => option(JSON.stringify([kind, name]), text);
    put(only, choice("all", null, "All labels"), names.map((name) => choice("class", name, name)), choice("skipped", null, "Skipped rows"));
  });
  return {
    ...rows,
    enter: () => load(0, true),
    update() {
      drawChoices(state.classes.map(({ name }) => name));
      rows.update();
    },
  };
}
