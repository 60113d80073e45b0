// The line on every screen: the planner's next step, and about how many answers remain.

import { state } from "./api.js";
import { count, h, number, put, whenChanged } from "./dom.js";

const DOING = {
  train: "Label rows to teach the model",
  audit: "Answer the audit",
  review: "Review the rows that were not accepted",
  night: "Answer the rows that the updates ask about",
  extra: "Label the extra rows",
};

function remainder({ remaining, interval: [low, high] }) {
  const answers = `${count(remaining, "answer")} to go`;
  if (low === high) return answers;
  if (remaining === high && !low) return `at most ${answers}`;
  return `about ${answers} (${number(low)} to ${number(high)})`;
}

/** Return the screen to go to, what to do there, and what it takes. */
function nextStep() {
  const { plan, classes, audit } = state;
  if (!classes.length) return ["label", "Name the classes"];
  if (!plan) return ["label", DOING.train];
  if (plan.step === "done") return ["audit", "Download the labels", "the table is finished"];
  if (plan.step === "night" && !plan.remaining) return ["audit", "Download the labels", "no row waits until the next update"];
  if (plan.due) return ["label", "Start the audit", remainder(plan), plan.reason];
  const audited = plan.step === "audit" && audit ? `${number(audit.answered)} of ${number(audit.rows)} done, in all ` : "";
  return ["label", DOING[plan.step], audited + remainder(plan), plan.reason];
}

const draw = whenChanged((screen, doing, cost, reason) => {
  const link = h("a", { href: `#${screen}` }, doing);
  put(document.querySelector("#next"), h("p", {}, "Next: ", link, cost ? ` · ${cost}` : null, reason ? `. ${reason}` : null));
});

export const drawNextStep = () => draw(...nextStep());
