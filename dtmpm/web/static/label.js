// The first screen: name the classes, then label what the model asks about.

import { change, state } from "./api.js";
import { complain, count, empty, form, h, loading, put, whenChanged } from "./dom.js";
import { stage } from "./stage.js";

function welcome() {
  const add = ({ names }) => change("add_classes", { names: names.value.split(",") }).catch(complain);
  return form(
    { class: "card welcome" },
    add,
    h("h2", {}, `What should these ${count(state.rows, "row")} be sorted into?`),
    h("p.muted", {}, "Name the classes, with commas between them. You can add, rename and merge them later."),
    h(
      "div.line",
      {},
      h("input", { name: "names", required: true, autofocus: true, "aria-label": "Classes", placeholder: "yes, no" }),
      h("button.primary", {}, "Start labelling"),
    ),
  );
}

function idle() {
  const { status, step, problem } = state.model;
  if (problem) return empty("No row could be chosen", problem);
  if (status === "preparing") return loading("Choosing the first rows", step);
  if (status === "fitting") return loading("Choosing more rows");
  const link = h("a.button", { href: "#audit" }, "Audit and export");
  return empty("No row is left to suggest", "Each has an answer, or repeats one that has.", link);
}

export function labelScreen() {
  const rows = stage({ queue: "label", idle });
  const top = h("div");
  const drawTop = whenChanged((isNew) => {
    put(top, isNew && welcome());
    top.querySelector("input")?.focus();
  });
  return {
    element: h("div", {}, h("h1.unseen", {}, "Label"), top, rows.element),
    onKey: rows.onKey,
    update() {
      drawTop(state.classes.length === 0);
      rows.update();
    },
  };
}
