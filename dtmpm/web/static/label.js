// The first screen: name the classes, then label what the model asks about.

import { change, state } from "./api.js";
import { complain, count, empty, form, h, key, loading, put, whenChanged } from "./dom.js";
import { runningJob, startJob } from "./jobs.js";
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

/** What stands between two steps: its title, its text, the words on its button, and what Enter does. */
function pause() {
  const { plan, job } = state;
  const download = ["Go to the download", () => (location.hash = "audit")];
  if (!plan || job?.is_running) return null;
  if (plan.due) {
    const text = `You label up to ${count(plan.due.size, "random row")} without seeing the model's guesses. ` +
      "That shows which of its labels can be accepted. Every audit stays on the record, and makes the next one stricter.";
    return ["Ready for the audit", text, "Start the audit", () => startJob("audit")];
  }
  if (plan.step === "done") return ["The table is finished", "No more answers are needed.", ...download];
  if (plan.step === "night" && !plan.remaining) return ["No row is waiting", "The next update takes in the answers.", ...download];
  return null;
}

function idle() {
  const { status, step, problem } = state.model;
  if (state.job?.is_running) return runningJob();
  if (problem) return empty("No row could be chosen", problem);
  if (status === "preparing") return loading("Choosing the first rows", step);
  if (!pause()) return loading("Planning the next step");
  const [title, text, verb] = pause();
  const more = h("button", { onclick: () => startJob("more") }, "Label more rows");
  return empty(title, text, h("button.primary", { onclick: () => pause()?.[3]() }, verb, key("Enter")), more);
}

export function labelScreen() {
  const rows = stage({ queue: "label", idle });
  const top = h("div");
  const drawTop = whenChanged((isNew) => {
    put(top, isNew && welcome());
    top.querySelector("input")?.focus();
  });
  const goOn = (event) => {
    const isMeant = event.key === "Enter" && !event.repeat;
    const button = isMeant && !event.target.matches("a, button") && rows.element.querySelector(".empty .primary");
    if (!button) return false;
    button.click();
    return true;
  };
  return {
    element: h("div", {}, h("h1.unseen", {}, "Label"), top, rows.element),
    onKey: (event) => goOn(event) || rows.onKey(event),
    update() {
      drawTop(state.classes.length === 0);
      rows.update();
    },
  };
}
