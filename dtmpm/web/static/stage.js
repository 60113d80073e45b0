// Where rows are labelled: one row, and the classes beside it. Labelling, auditing and revising all use it.

import { ask, change, CONFLICT, state } from "./api.js";
import { card } from "./card.js";
import { className, complain, count, h, percent, put, say, whenChanged } from "./dom.js";
import { classOfKey, commandButton, hasManyClasses, readyFocus } from "./keys.js";
import { picker } from "./picker.js";

const REASONS = { random: "Drawn at random", suggested: "Chosen to teach the model", audit: "Audit" };

const whyAsked = ({ origin }) => (origin === "suggested" && state.plan?.step === "review" ? "Not accepted" : REASONS[origin]);

/** Store one answer. The promise is kept only when the answer is on disk. */
export async function save(row, label, values = {}) {
  const answer = await change("label", { row: row.row, id: row.id, seen: row.seen, label, ...values });
  complain(null);
  const given = answer.row.label ?? label;
  const what = label === null ? " skipped" : [answer.row.is_tied ? " is disputed. You said " : " is ", className(given, state.classes)];
  say(h("b.saved", {}, "Saved"), " Row ", h("bdi", {}, row.id), what);
  return answer;
}

/** `way` is "undo" or "redo". Return the row whose answer changed, if it was one row. */
export async function retrace(way, queue = null) {
  const { undone, redone, next } = await change(way, { queue });
  const [action, verb] = [undone ?? redone, undone ? "Undid" : "Redid"];
  const row = action?.kind === "label" ? action.row : null;
  complain(null);
  if (!action) say(`There is nothing to ${way} in this tab.`);
  else if (action.kind !== "label") say(`${verb} a change to the classes.`);
  else say(`${verb} the answer for `, row ? ["row ", h("bdi", {}, row.id)] : count(action.rows, "row"), ".");
  return { row, next };
}

/**
 * With a `queue`, rows come from the server one after another, and `idle()` gives
 * what to show when there is none. Without, the caller shows a row, and hears of its change through `done(row)`.
 */
export function stage({ queue = null, idle, done }) {
  const place = h("div.place");
  const announcer = h("div.unseen", { "aria-live": "polite" });
  const guessed = h("div.guess", { role: "status" });
  const classes = picker((name, isNew) => answer(name, isNew));
  const commands = { s: () => answer(null), u: () => step("undo"), y: () => step("redo"), g: guess, "/": () => classes.box.focus() };
  const actions = h("div.actions");
  const drawActions = whenChanged(() => {
    const names = { s: queue ? "Skip" : "Clear", g: "Guess", u: "Undo", y: "Redo" };
    put(actions, Object.entries(names).map(([command, name]) => commandButton(name, command, commands[command])));
  });
  const side = h("section.card.side", { "aria-label": "Give a class" }, classes.element, actions, guessed);
  let row = null;
  let busy = false;

  function show(next) {
    const isSame = row && next && row.row === next.row && row.seen === next.seen;
    row = next;
    if (!row) {
      const notice = h("div.card", {}, idle());
      return notice.isEqualNode(place.firstChild) || put(place, notice);
    }
    if (isSame) return;
    const label = row.label !== null && h("span.badge", {}, className(row.label, state.classes));
    put(place, card(row, queue && h("span.badge", {}, whyAsked(row)), label, row.votes && h("span.badge.warn", {}, row.votes)));
    put(guessed);
    put(announcer, `Row ${row.id}. ${row.cells.slice(0, 8).join(". ").slice(0, 400)}`);
    scrollTo(0, 0);
    readyFocus();
  }

  // A key pressed before the next row shows was not meant for that row, so it is dropped.
  async function alone(work) {
    if (busy) return;
    busy = true;
    try {
      await work();
    } catch (error) {
      complain(error);
      if (error.status === CONFLICT) show((await (queue ? ask("next", { queue }) : ask("row", { row: row.row }))).row);
    } finally {
      busy = false;
    }
  }

  function answer(label, isNew = false) {
    return row && alone(async () => {
      const saved = await save(row, label, { queue, is_new: isNew });
      if (queue) show(saved.next);
      else done(saved.row);
    });
  }

  function step(way) {
    return alone(async () => {
      const changed = await retrace(way, queue);
      if (queue) show(changed.next);
      else done(changed.row);
    });
  }

  async function guess() {
    if (!row) return;
    if (guessed.hasChildNodes()) return put(guessed);
    const asked = row;
    const { guesses, reason } = await ask("guess", { row: row.row });
    const line = ([name, chance]) => h("div", {}, className(name, state.classes), percent(Math.min(chance, 0.99)));
    if (row !== asked) return;
    put(guessed, h("span.muted", {}, reason ?? "The model's guess"), guesses.map(line)).scrollIntoView({ block: "nearest" });
  }

  return {
    element: h("div.stage", {}, place, side, announcer),
    show,
    update() {
      classes.draw();
      drawActions(hasManyClasses());
      if (queue && !row) alone(async () => show((await ask("next", { queue })).row));
    },
    onKey(event) {
      const name = classOfKey(event);
      const action = name === undefined ? commands[event.command] : () => answer(name);
      if (!event.repeat) action?.();
      return Boolean(action);
    },
  };
}
