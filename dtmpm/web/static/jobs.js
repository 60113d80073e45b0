// Slow work that the user asks for. It goes on while they are on another screen.

import { change, onState, state } from "./api.js";
import { complain, h, loading, say } from "./dom.js";

const TITLES = {
  audit: "Drawing the audit",
  certify: "Certifying",
  export: "Writing the file",
  fit: "Labelling every row",
  more: "Choosing more rows",
  novel: "Looking for novel rows",
  set_aside: "Setting the audit aside",
  terms: "Planning for the new goal",
};

let awaited = null;

export const runningJob = () => loading(TITLES[state.job.kind], state.job.step);

/** One of `done()` and `failed(error)` is called at its end. */
export async function startJob(kind, values = {}, { done, failed = complain } = {}) {
  try {
    const { job } = (await change(kind, values)).state;
    complain(null);
    awaited = { key: job.key, done, failed };
    collect();
  } catch (error) {
    failed(error);
  }
}

function collect() {
  if (!awaited || state.job?.key !== awaited.key || state.job.is_running) return;
  const { done, failed } = awaited;
  awaited = null;
  if (state.job.problem) failed(new Error(state.job.problem));
  else done?.();
}
onState(collect);

export function download(name, extras) {
  const done = () => {
    const link = h("a", { href: `exports/${name}`, target: "_blank" }, name);
    say("Wrote ", link, " in the project's folder exports.");
    h("a", { href: link.href, download: name }).click();
  };
  return startJob("export", { name, extras }, { done });
}
