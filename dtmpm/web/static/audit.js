// The goal, the audit, the certificate and the downloads. The audit's rows are answered under Label.

import { ask, state } from "./api.js";
import { certificateView } from "./certificate.js";
import { count, form, h, heading, number, put, say, section, whenChanged } from "./dom.js";
import { goalForm } from "./goal.js";
import { download, runningJob, startJob } from "./jobs.js";
import { rowList } from "./list.js";

const EXTRAS = { columns: "The original columns", probabilities: "Each class's probability", source: "Given or predicted" };

const extras = new Set();

const canFit = () => state.model.labels !== null || state.certificate !== null;
const isAuditing = () => state.plan?.step === "audit" && !state.plan.due && state.audit !== null;

function downloads(isCertified, isDone) {
  const button = (kind, name, text) => h(kind, { onclick: () => download(name, [...extras]) }, text);
  const choice = ([name, text]) => {
    const onchange = ({ target }) => (target.checked ? extras.add(name) : extras.delete(name));
    return h("label", {}, h("input", { type: "checkbox", checked: extras.has(name), onchange }), text);
  };
  const about = isCertified
    ? "Every answer so far, and a label for each other row. A status says which: given, audited, accepted or review."
    : "Every answer so far, and a label for each other row, with no guarantee of how many are right.";
  return section(
    isCertified || isDone ? "Download" : "Download without a certificate",
    about,
    h(
      "div.actions",
      {},
      button(isDone ? "button.primary" : "button", "labels.csv", "Labels as CSV"),
      button("button", "labels.parquet", "Labels as Parquet"),
      button("button", "report.html", "Report"),
      isCertified && button("button", "certificate.json", "Certificate"),
      button("button", "answers.csv", "Only my answers"),
    ),
    h("div.line", { role: "group", "aria-label": "Further columns" }, h("span.muted", {}, "With the labels:"), Object.entries(EXTRAS).map(choice)),
  );
}

function drawForm(dueSize) {
  const advice = h("p.notice", { id: "size-advice", role: "alert", hidden: true });
  const size = h("input", { type: "number", name: "size", value: dueSize ?? 400, min: 1, max: 20000, required: true, "aria-describedby": advice.id });
  const failed = ({ message }) => {
    put(advice, message).hidden = false;
    size.focus();
  };
  const draw = () => startJob("audit", { size: +size.value }, { done: () => (location.hash = "label"), failed });
  const text = dueSize
    ? "It is the next step. At this size, audit and review together take the fewest answers."
    : "The plan says when an audit pays. You can draw one sooner, but each makes the next one stricter.";
  const button = h(dueSize ? "button.primary" : "button", {}, "Draw the audit");
  return section("Audit", text, form({ class: "settings" }, draw, h("label", {}, "Rows to check", size), button, advice));
}

function openAudit({ rows, answered, advice }) {
  const done = () => say("The audit is set aside. It stays on the record.");
  return section(
    `Audit: ${number(answered)} of ${count(rows, "row")} answered`,
    "A skipped row counts against the model. An audit that is set aside stays on the record, and its answers train the model.",
    advice.map((text) => h("p.notice", {}, text)),
    h(
      "div.actions",
      {},
      h("a.button.primary", { href: "#label" }, "Go on with the audit"),
      answered > 0 && h("button", { onclick: () => startJob("certify") }, "Certify so far"),
      h("button", { onclick: () => startJob("set_aside", {}, { done }) }, "Set the audit aside"),
    ),
  );
}

function refit() {
  const button = h("button", { onclick: () => startJob("fit", {}, { done: () => say("Fitted again. The certificate stands.") }) }, "Fit again with all labels");
  return section("Improve the model", "Accepted rows keep their labels and their certificate, and the others get new labels.", h("div.actions", {}, button));
}

export function auditScreen() {
  const [busy, top, files, byClass, audit, goal, waiting, improve, earlyFiles] = Array.from({ length: 9 }, () => h("div.part"));
  const about = "Set the goal, learn which labels can be relied on, and take them with you.";
  const rows = rowList((list) => {
    put(waiting, section("Rows for review", "The next ones, the most doubtful first. Label goes through them all.", list));
    return h("div.narrow", {}, heading("Audit and export", about), top, files, goal, audit, earlyFiles, byClass, improve, waiting, busy);
  });
  let latest = 0;

  // Each part is drawn by itself, so that a change in one leaves the focus and the typing in the others.
  const drawCertificate = whenChanged(async (isCertified) => {
    const mine = ++latest;
    const certificate = isCertified && (await ask("certificate")).certificate;
    if (mine !== latest) return;
    const { summary, details } = certificate ? certificateView(certificate) : {};
    put(top, summary);
    put(byClass, details);
    put(improve, certificate && !certificate.is_nightly ? refit() : null);
  });
  const drawFiles = whenChanged((isShown, isCertified, isDone) => {
    const [place, other] = isCertified || isDone ? [files, earlyFiles] : [earlyFiles, files];
    put(place, isShown && downloads(isCertified, isDone));
    put(other);
    if (isDone && !document.activeElement.matches("input, select")) queueMicrotask(() => files.querySelector(".primary").focus({ preventScroll: true }));
  });
  const drawAudit = whenChanged((open, mayDraw, dueSize) => put(audit, open ? openAudit(open) : mayDraw && drawForm(dueSize)));
  const drawGoal = whenChanged(() => put(goal, goalForm()));
  const drawBusy = whenChanged((job) => put(busy, job && h("div.card.busy", {}, runningJob())));
  const drawWaiting = whenChanged(async (isReview) => {
    waiting.hidden = !isReview;
    const found = isReview ? (await ask("waiting")).rows : [];
    rows.clear();
    rows.add(found);
  });
  return {
    ...rows,
    update() {
      const { plan, certificate, classes, job } = state;
      const isDone = plan?.step === "done" || (plan?.step === "night" && !plan.remaining);
      drawCertificate(certificate, classes, plan?.step, plan?.remaining);
      drawFiles(canFit() || isDone, certificate !== null, isDone);
      drawAudit(isAuditing() && state.audit, canFit() && !isDone && plan?.step !== "night", plan?.due?.size);
      drawGoal(state.terms, classes.length > 0);
      drawBusy(job?.is_running ? job : null);
      drawWaiting(plan?.step === "review");
      rows.update();
    },
  };
}
