// The end of the path: draw an audit, label it, read the certificate, and download.

import { ask, change, onState, state } from "./api.js";
import { certificateView } from "./certificate.js";
import { complain, count, empty, form, h, heading, loading, number, put, say, whenChanged } from "./dom.js";
import { stage } from "./stage.js";

const JOBS = { audit: "Drawing the audit", certify: "Certifying", fit: "Labelling every row", export: "Writing the file" };
const EXTRAS = { columns: "The original columns", probabilities: "Each class's probability", source: "Given or predicted" };

const extras = new Set();
let awaited = null;
let wantsResult = false;

async function startJob(kind, values = {}) {
  try {
    const { job } = (await change(kind, values)).state;
    complain(null);
    awaited = { key: job.key, file: values.name };
    collect();
  } catch (error) {
    complain(error);
  }
}

/** A job goes on while the user is on another screen. */
function collect() {
  if (!awaited || state.job?.key !== awaited.key || state.job.is_running) return;
  const { file } = awaited;
  awaited = null;
  if (state.job.problem) return complain(new Error(state.job.problem));
  if (!file) return;
  const link = h("a", { href: `exports/${file}`, target: "_blank" }, file);
  say("Wrote ", link, " in the project's folder exports.");
  h("a", { href: link.href, download: file }).click();
}
onState(collect);

function downloads(isCertified) {
  const button = (kind, name, text) => h(kind, { onclick: () => startJob("export", { name, extras: [...extras] }) }, text);
  const choice = ([name, text]) => {
    const onchange = ({ target }) => (target.checked ? extras.add(name) : extras.delete(name));
    return h("label", {}, h("input", { type: "checkbox", checked: extras.has(name), onchange }), text);
  };
  const about = isCertified
    ? "A label for every row, with its status: given, audited, accepted or review."
    : "A label for every row, with no guarantee of how many are right.";
  return h(
    "section.card.stack",
    {},
    h("div", {}, h("h2", {}, isCertified ? "Download" : "Download without a certificate"), h("p.muted", {}, about)),
    h("div.line", { role: "group", "aria-label": "Further columns" }, Object.entries(EXTRAS).map(choice)),
    h(
      "div.actions",
      {},
      button(isCertified ? "button.primary" : "button", "labels.csv", "Labels as CSV"),
      button("button", "labels.parquet", "Labels as Parquet"),
      button("button", "report.html", "Report"),
      isCertified && button("button", "certificate.json", "Certificate"),
      button("button", "answers.csv", "Only my answers"),
    ),
  );
}

function drawForm(title, text, verb, hasFixedTerms = false) {
  const { size = 400, max_error = 0.05, confidence = 0.95 } = state.audit ?? {};
  const field = (text, name, value, min, max, step) => {
    const readonly = hasFixedTerms && name !== "size";
    return h("label", {}, text, h("input", { type: "number", name, value: +value.toFixed(4), min, max, step, readonly, required: true }));
  };
  const share = (input) => +(input.value / 100).toFixed(6);
  const draw = (fields) => {
    wantsResult = false;
    startJob("audit", { size: +fields.size.value, max_error: share(fields.error), confidence: share(fields.confidence) });
  };
  return h(
    "section.card.stack",
    {},
    h("div", {}, h("h2", {}, title), h("p.muted", {}, text)),
    form(
      { class: "settings" },
      draw,
      field("Rows to check", "size", size, 1, 20000, 1),
      field("Error allowed, %", "error", 100 * max_error, 0.01, 50, "any"),
      field("Confidence, %", "confidence", 100 * confidence, 50, 99.99, "any"),
      h(state.certificate ? "button" : "button.primary", {}, verb),
    ),
  );
}

const screen = (...parts) => ({
  element: h("div.narrow", {}, heading("Audit and export", "Check a random sample, and learn which labels can be relied on."), parts),
});

function beforeAudit() {
  const text = "The model labels every row. You then label a random sample without seeing its guesses, and get a " +
    "certificate: how many of its labels can be accepted within the error that you allow.";
  return screen(drawForm("Start an audit", text, "Draw the audit"), downloads(false));
}

function afterAudit() {
  const body = h("div.stack.wide", {}, loading("Loading the certificate"));
  ask("certificate").then(({ certificate }) => {
    if (!certificate) return;
    const left = state.audit ? state.audit.rows - state.audit.answered : 0;
    const goOn = () => {
      wantsResult = false;
      ask("state");
    };
    const refit = h("button", { onclick: () => startJob("fit") }, "Fit again with all labels");
    put(
      body,
      certificateView(certificate, downloads(true)),
      left > 0 && h("div.actions", {}, h("button.primary", { onclick: goOn }, `Go on: ${count(left, "row")} to do`)),
      !left && certificate.review > 0 && drawForm("Audit more rows", "They count together with those that you have checked.", "Draw more rows", true),
      h(
        "section.card.stack",
        {},
        h("div", {}, h("h2", {}, "Improve the model"), h("p.muted", {}, "The audit's answers can train it too. Accepted rows keep their labels, and the others get new ones.")),
        h("div.actions", {}, refit),
      ),
    );
  });
  return screen(body);
}

function duringAudit() {
  const certify = () => {
    wantsResult = true;
    startJob("certify");
  };
  const finished = () => state.audit?.answered === state.audit?.rows
    ? empty("The audit is complete", "Press Enter for the certificate, or U to take back the last answer.")
    : loading("Loading the next row");
  const rows = stage({ queue: "audit", idle: finished });
  const [bar, tally] = [h("progress", { "aria-label": "Rows audited" }), h("span")];
  const button = h("button", { onclick: certify });
  const resize = h("details", {}, h("summary", {}, "Draw another instead"), drawForm("Change the audit", "This one stays on the record, so the next will accept somewhat fewer rows.", "Draw the audit"));
  const note = h("p.muted", {}, "Label each row as it truly is. The model's guess is hidden, and a skipped row counts against it.");
  const advice = state.audit.advice.map((text) => h("p.notice", {}, text));
  const isComplete = () => state.audit.answered === state.audit.rows;
  return {
    element: h("div", {}, h("div.card.audit-bar", {}, h("h1", {}, "Audit"), bar, tally, button, note, advice, resize), rows.element),
    update() {
      const { answered, rows: size } = state.audit;
      Object.assign(bar, { max: size, value: answered });
      put(tally, `${number(answered)} of ${number(size)}`);
      Object.assign(button, { disabled: !answered, className: isComplete() ? "primary" : "" });
      if (button.textContent !== (isComplete() ? "Certify" : "Certify so far")) put(button, isComplete() ? "Certify" : "Certify so far");
      resize.hidden = answered > 0;
      rows.update();
    },
    onKey(event) {
      if (event.key !== "Enter" || !isComplete() || event.target.matches("a, button")) return rows.onKey(event);
      certify();
      return true;
    },
  };
}

function tooFewClasses() {
  const link = h("a.button.primary", { href: "#label" }, "Label some rows");
  return screen(h("div.card", {}, empty("Nothing to audit yet", "The model needs labels of at least two classes.", link)));
}

function duringJob() {
  const body = h("div.card");
  const draw = whenChanged(({ kind, step }) => put(body, loading(JOBS[kind], step)));
  return { ...screen(body), update: () => draw(state.job) };
}

function currentView() {
  const { job, audit, certificate, classes } = state;
  if (job?.is_running) return duringJob;
  if (certificate && (!audit || wantsResult || audit.answered === audit.rows)) return afterAudit;
  if (!audit) return classes.filter(({ count }) => count).length < 2 ? tooFewClasses : beforeAudit;
  return duringAudit;
}

export function auditScreen() {
  const element = h("div");
  let view = null;
  const redraw = whenChanged(() => {
    view = currentView()();
    put(element, view.element);
  });
  return {
    element,
    update() {
      redraw(currentView().name, state.audit?.rows, currentView() === afterAudit && state.certificate.join());
      view.update?.();
    },
    onKey: (event) => view.onKey?.(event),
  };
}
