// Where rows are labelled: one row, and the classes beside it. Labelling, auditing and revising all use it.

import { ask, change, state } from "./api.js";
import { card } from "./card.js";
import { className, complain, count, h, key, percent, put, say } from "./dom.js";
import { classOfKey, hasManyClasses, picker } from "./picker.js";

const CONFLICT = 409;
const REASONS = { random: "Drawn at random", suggested: "Chosen to teach the model", audit: "Audit" };

/** Store one answer. The promise is kept only when the answer is on disk. */
export async function save(row, label, values = {}) {
  const answer = await change("label", { row: row.row, id: row.id, seen: row.seen, label, ...values });
  complain(null);
  const what = label === null ? " skipped" : [" is ", className(answer.row.label, state.classes)];
  say(h("b.saved", {}, "Saved"), " Row ", h("bdi", {}, row.id), what);
  return answer;
}

/** Return the row whose answer was taken back, if it was one row. */
export async function undo(queue = null) {
  const { undone, next } = await change("undo", { queue });
  complain(null);
  if (!undone) say("There is nothing to undo.");
  else if (undone.kind !== "label") say("Undid a change to the classes.");
  else say("Undid the answer for ", undone.row ? ["row ", h("bdi", {}, undone.row.id)] : count(undone.rows, "row"), ".");
  return { row: undone?.row, next };
}

/**
 * With a `queue` ("label" or "audit"), rows come from the server one after another, and `idle()` gives
 * what to show when there is none. Without, the caller shows a row, and hears of its change through `done(row)`.
 */
export function stage({ queue = null, idle, done }) {
  const place = h("div.place");
  const announcer = h("div.unseen", { "aria-live": "polite" });
  const guessed = h("div.guess", { role: "status" });
  const classes = picker((name, isNew) => answer(name, isNew));
  const button = (text, letter, onclick) => h("button", { onclick, "aria-keyshortcuts": letter }, key(letter), text);
  const actions = h(
    "div.actions",
    {},
    button(queue ? "Skip" : "Clear", "S", () => answer(null)),
    button("Undo", "U", takeBack),
    queue !== "audit" && button("Guess", "G", guess),
  );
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
    put(place, card(row, queue && h("span.badge", {}, REASONS[row.origin]), label));
    put(guessed);
    put(announcer, `Row ${row.id}. ${row.cells.slice(0, 8).join(". ").slice(0, 400)}`);
    scrollTo(0, 0);
    if (hasManyClasses() && !document.activeElement.matches("input, nav *")) classes.box.focus();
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

  function takeBack() {
    return alone(async () => {
      const undone = await undo(queue);
      if (queue) show(undone.next);
      else done(undone.row);
    });
  }

  async function guess() {
    if (!row || queue === "audit") return;
    if (guessed.hasChildNodes()) return put(guessed);
    const asked = row;
    const { guesses, reason } = await ask("guess", { row: row.row });
    const line = ([name, chance]) => h("div", {}, className(name, state.classes), percent(Math.min(chance, 0.99)));
    if (row === asked) put(guessed, h("span.muted", {}, reason ?? "The model's guess"), guesses.map(line));
  }

  return {
    element: h("div.stage", {}, place, side, announcer),
    show,
    update() {
      classes.draw();
      if (queue && !row) alone(async () => show((await ask("next", { queue })).row));
    },
    onKey(event) {
      const name = classOfKey(event);
      const keys = { s: () => answer(null), u: takeBack, g: guess, "/": () => classes.box.focus() };
      const action = name === undefined ? keys[event.command] : () => answer(name);
      if (!event.repeat) action?.();
      return Boolean(action);
    },
  };
}
