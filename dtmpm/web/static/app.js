// The frame around the screens: navigation, keys, and what is shown on all of them.

import { ask, onState, state } from "./api.js";
import { auditScreen } from "./audit.js";
import { classesScreen } from "./classes.js";
import { complain, count, h, loading, number, put, whenChanged } from "./dom.js";
import { findScreen } from "./find.js";
import { listen, restFocus } from "./keys.js";
import { labelScreen } from "./label.js";
import { drawNextStep } from "./plan.js";
import { progressScreen } from "./progress.js";
import { reviewScreen } from "./review.js";
import { signature } from "./signature.js";

const POLL_MS = { busy: 300, idle: 1500 };

// A screen has an `element` and `update()`, and may have `enter()` and `onKey(event)`. Its key is its initial.
const SCREENS = {
  label: labelScreen,
  find: () => (search ??= findScreen()),
  review: reviewScreen,
  classes: classesScreen,
  progress: progressScreen,
  audit: auditScreen,
};

const $ = (selector) => document.querySelector(selector);
const signer = signature();
let screen = null;
let search = null;

function route() {
  const name = Object.hasOwn(SCREENS, location.hash.slice(1)) ? location.hash.slice(1) : "label";
  for (const link of $("nav").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  document.title = `${$("nav [aria-current]").textContent} · ${state.name} · dtmpm`;
  complain(null);
  screen = SCREENS[name]();
  put($("main"), screen.element);
  restFocus();
  screen.update();
  screen.enter?.();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = dataset.theme = isDark ? "light" : "dark";
}

function go(name) {
  if ($("nav [aria-current]")?.hash === `#${name}`) restFocus();
  else location.hash = name;
}

function obey(event) {
  const name = Object.keys(SCREENS).find((each) => each[0] === event.command);
  const action = name ? () => go(name) : { t: switchTheme, n: signer.open, "?": () => $("#keys").showModal() }[event.command];
  if (event.command === "escape") complain(null);
  action?.();
  return Boolean(action) || screen.onKey?.(event);
}

function modelStatus({ status, labels, problem }) {
  if (problem) return `The model could not be fitted. ${problem}`;
  if (status === "preparing") return "Drawing a sample…";
  if (labels === null) return status === "fitting" ? "Learning…" : "The model starts when two classes have a label";
  return `${status === "fitting" ? "Learning… " : ""}Model fitted on ${count(labels, "label")}`;
}

const drawNotices = whenChanged((notices) => put($("#notices"), notices.map((text) => h("p.notice", {}, text))));

function drawFrame() {
  put($("#project"), state.name);
  put($("#tally"), h("b", {}, number(state.labeled)), ` of ${number(state.rows)} labelled`);
  put($("#model"), modelStatus(state.model)).dataset.status = state.model.problem ? "failed" : state.model.status;
  signer.update();
  drawNotices(state.notices);
  drawNextStep();
  if (screen) screen.update();
  else route();
}

async function poll() {
  await ask("state").catch(complain);
  const isBusy = state?.job?.is_running || state?.model.status !== "ready";
  setTimeout(poll, isBusy && !document.hidden ? POLL_MS.busy : POLL_MS.idle);
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
put($("nav"), Object.keys(SCREENS).map((name) => {
  const initial = name[0].toUpperCase();
  return h("a", { href: `#${name}`, onclick: () => go(name), "aria-keyshortcuts": initial, title: `Key: ${initial}` }, initial + name.slice(1));
}));
put($("main"), loading("Opening the project"));
$("#theme").before(signer.element);
$("#theme").addEventListener("click", switchTheme);
$("#help").addEventListener("click", () => $("#keys").showModal());
addEventListener("hashchange", () => state && route());
addEventListener("unhandledrejection", (event) => complain(event.reason));
listen(obey);
onState(drawFrame);
poll();
