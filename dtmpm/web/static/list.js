// A list of rows, each of which can be labelled where it stands or opened in full.

import { following, state } from "./api.js";
import { snippet } from "./card.js";
import { className, complain, h, key, put } from "./dom.js";
import { classOfKey, keepingFocus } from "./keys.js";
import { retrace, save, stage } from "./stage.js";

/**
 * `surround(list)` builds the screen around the list, and `describe(row)` may replace a row's snippet.
 * When answers change, a row stays if it `belongs(row)`, and `changed()` is called.
 */
export function rowList(surround, { describe = snippet, belongs = () => true, changed } = {}) {
  const list = h("ul.rows", { "aria-label": "Rows" });
  const overview = surround(list);
  const detail = h("div", { hidden: true, tabindex: -1 });
  let rows = [];
  let opened = null;
  let busy = false;

  const focus = (at) => list.children[Math.min(Math.max(at, 0), rows.length - 1)]?.firstChild.focus();
  const focused = () => [...list.children].indexOf(document.activeElement.parentElement);

  function item(row) {
    const label = row.label !== null ? className(row.label, state.classes) : row.is_tied ? (row.votes ?? "Disputed") : row.seen ? "Skipped" : "No label";
    return h("li", {}, h(
      "button",
      { "data-id": row.id, "data-focus": row.row, onclick: () => open(row) },
      h("bdi.id", {}, row.id),
      describe(row),
      h("span.verdict", {}, h("span.badge", {}, label), row.is_doubtful && h("span.badge.warn", {}, "Doubtful")),
    ));
  }

  const place = (row) => rows.findIndex((each) => each.row === row?.row);

  function replace(row) {
    const at = place(row);
    if (at < 0) return at;
    rows[at] = { ...row, votes: row.is_tied && rows[at].votes || null };
    keepingFocus(() => list.children[at].replaceWith(item(rows[at])));
    return at;
  }

  const follow = following(() => rows, (current) => {
    current.forEach(replace);
    for (const at of rows.map((row, at) => at).reverse()) {
      if (belongs(rows[at]) || rows[at].row === opened?.row.row) continue;
      const hadFocus = at === focused();
      rows.splice(at, 1);
      list.children[at].remove();
      if (hadFocus) focus(at);
    }
    opened?.view.show(rows[place(opened.row)] ?? opened.row);
    changed?.();
  });

  function open(row) {
    const view = stage({ done: (answered) => close(answered?.row === row.row, answered) });
    opened = { view, row };
    put(detail, h("button.back", { onclick: () => close() }, key("Esc"), "Back to the list"), view.element);
    [overview.hidden, detail.hidden] = [true, false];
    detail.focus();
    view.update();
    view.show(row);
  }

  function close(moveOn = false, answered = null) {
    replace(answered);
    put(detail);
    [overview.hidden, detail.hidden] = [false, true];
    focus(place(opened.row) + moveOn);
    opened = null;
  }

  async function alone(work) {
    if (busy) return;
    busy = true;
    await work().catch(complain);
    busy = false;
  }

  return {
    element: h("div", {}, overview, detail),
    size: () => rows.length,
    numbers: () => rows.map(({ row }) => row),
    focus,
    clear() {
      rows = [];
      put(list);
    },
    add(more) {
      rows.push(...more);
      list.append(...more.map(item));
    },
    update() {
      opened?.view.update();
      follow();
    },
    onKey(event) {
      if (opened && event.key !== "Escape") return opened.view.onKey(event);
      const [at, name] = [focused(), classOfKey(event)];
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const way = { u: "undo", y: "redo" }[event.command];
      if (opened) close();
      else if (step) focus(at + step);
      else if (event.repeat) return false;
      else if (name !== undefined && at >= 0) alone(async () => focus(replace((await save(rows[at], name)).row) + 1));
      else if (way) alone(async () => focus(replace((await retrace(way)).row)));
      else if (event.key === "/") overview.querySelector("input, select").focus();
      else return false;
      return true;
    },
  };
}
