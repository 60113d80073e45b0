// The form for the terms that the project works towards.

import { state } from "./api.js";
import { form, h, say, section } from "./dom.js";
import { startJob } from "./jobs.js";

const FLOORS = { min_recall: "Recall", min_precision: "Precision" };
const SCOPES = { table: "The whole table", accepted: "The accepted rows" };

const share = (input) => +(input.value / 100).toFixed(6);

function percentField(text, name, value, min, max) {
  return h("label", {}, text, h("input", { type: "number", name, value: +(100 * value).toFixed(4), min, max, step: "any", required: true }));
}

function choice(text, name, options, chosen) {
  return h("label", {}, text, h("select", { name }, options.map(([value, words]) => h("option", { value, selected: value === chosen }, words))));
}

function classTerm(kind, name, least) {
  const names = new Set([...state.classes.map((each) => each.name), name]);
  const remove = () => {
    line.closest("form").elements.error.focus();
    line.remove();
  };
  const line = h(
    "div.settings",
    { role: "group", "aria-label": "Term for a class" },
    choice("Class", "class", [...names].map((each) => [each, each]), name),
    choice("Measure", "kind", Object.entries(FLOORS), kind),
    percentField("At least, %", "least", least, 1, 99.99),
    h("button", { type: "button", onclick: remove }, "Remove"),
  );
  return line;
}

export function goalForm() {
  const { terms } = state;
  const lines = h("div.stack", {}, Object.keys(FLOORS).map((kind) => Object.entries(terms[kind]).map((term) => classTerm(kind, ...term))));
  const add = () => lines.appendChild(classTerm("min_recall", state.classes[0].name, 0.9)).querySelector("select").focus();
  const save = (fields) => {
    const values = { max_error: share(fields.error), confidence: share(fields.confidence), scope: fields.scope.value, min_recall: [], min_precision: [] };
    for (const line of lines.children) {
      const [name, kind, least] = line.querySelectorAll("select, input");
      values[kind.value].push([name.value, share(least)]);
    }
    startJob("terms", values, { done: () => say("The goal is saved.") });
  };
  return section("Goal", "The plan works towards it. Set it before the audit: a change afterwards takes another.", form(
    { class: "stack" },
    save,
    h(
      "div.settings",
      {},
      percentField("Error allowed, %", "error", terms.max_error, 0.01, 50),
      percentField("Confidence, %", "confidence", terms.confidence, 50, 99.99),
      choice("Among", "scope", Object.entries(SCOPES), terms.scope),
    ),
    lines,
    h("div.actions", {}, h("button", {}, "Save the goal"), state.classes.length > 0 && h("button", { type: "button", onclick: add }, "Add a term for a class")),
  ));
}
