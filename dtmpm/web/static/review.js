// The answers given so far, with those that the model doubts first, and the rows that are disputed or novel.

import { ask, state } from "./api.js";
import { complain, count, empty, h, heading, loading, number, put, whenChanged } from "./dom.js";
import { runningJob, startJob } from "./jobs.js";
import { keepingFocus } from "./keys.js";
import { rowList } from "./list.js";

const KINDS = {
  labeled: ["A label is doubtful when the model, fitted without it, finds it far less likely than a blind guess.", "The rows that you label are listed here."],
  skipped: ["These rows were passed over, and are not asked about again.", "The rows that you skip are listed here."],
  disputed: ["As many people gave one class as another. Your answer settles the row.", "No row has a tie between annotators."],
  novel: ["These rows are least like any that has a label, and may show a class that you lack.", "Finding them reads all the rows."],
};

export function reviewScreen() {
  const option = (value, text) => h("option", { value }, text);
  const onchange = () => load({ anew: true });
  const order = h("select", { onchange }, option("doubt", "Doubtful first"), option("time", "Newest first"));
  const only = h("select", { onchange });
  const status = h("div.list-foot", { role: "status" });
  const top = heading("Review", KINDS.labeled[0]);
  const chosen = () => JSON.parse(only.value);
  const isOfAnswers = () => ["labeled", "skipped"].includes(chosen()[0]);
  const rows = rowList(
    (list) => h("div.narrow", {}, top, h("div.line", {}, h("label", {}, "Show", only), h("label", {}, "Order", order)), list, status),
    {
      belongs: (row) => row.seen || !isOfAnswers(),
      changed: () => load({ limit: rows.size() ? 0 : undefined }),
    },
  );
  let loaded = Promise.resolve();
  let left = null;

  // One load follows another, so that each knows what the last has added.
  function load({ anew = false, moveFocus = false, limit }) {
    loaded = loaded.then(async () => {
      const [kind, label] = chosen();
      const found = await ask("review", { order: order.value, kind, label, limit, shown: anew ? [] : rows.numbers() });
      if (anew) rows.clear();
      rows.add(found.rows);
      if (moveFocus) rows.focus(rows.size() - found.rows.length);
      left = found.left;
      put(top.lastChild, KINDS[kind][0]);
      order.disabled = !isOfAnswers();
      drawStatus();
    }).catch(complain);
  }

  const drawFoot = whenChanged((kind, size, left, search) => {
    if (left === null || search) return put(status, search ? runningJob() : loading("Loading the labels"));
    const button = (text, onclick) => h("button", { onclick, "data-focus": text }, text);
    const more = left > 0 && button("Show more", () => load({ moveFocus: true }));
    const look = kind === "novel" && button("Look for novel rows", () => startJob("novel", {}, { done: () => load({ anew: true, moveFocus: true }) }));
    const link = isOfAnswers() && h("a.button", { href: "#label" }, "Label some rows");
    if (size + left) put(status, h("span", {}, `${number(size)} of ${count(size + left, "row")}`), more, look);
    else put(status, empty("Nothing here yet", KINDS[kind][1], link, look));
  });
  const search = () => (chosen()[0] === "novel" && state.job?.kind === "novel" && state.job.is_running ? state.job : null);
  const drawStatus = () => keepingFocus(() => drawFoot(chosen()[0], rows.size(), left, search()));

  const drawChoices = whenChanged((names, disputed) => {
    const [was, choice] = [only.value, (kind, name, text) => option(JSON.stringify([kind, name]), text)];
    put(
      only,
      choice("labeled", null, "All labels"),
      choice("skipped", null, "Skipped rows"),
      choice("disputed", null, `Disputed rows (${number(disputed)})`),
      choice("novel", null, "Novel rows"),
      h("optgroup", { label: "One class" }, names.map((name) => choice("labeled", name, name))),
    );
    if ([...only.options].some(({ value }) => value === was)) only.value = was;
    else if (was) onchange();
  });
  return {
    ...rows,
    enter: () => load({ anew: true, moveFocus: true }),
    update() {
      drawChoices(state.classes.map(({ name }) => name), state.disputed);
      drawStatus();
      rows.update();
    },
  };
}
