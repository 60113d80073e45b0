// A list of rows, each of which can be labelled where it stands or opened in full.

import { state } from "./api.js";
import { snippet } from "./card.js";
import { className, complain, h, key, put } from "./dom.js";
import { classOfKey } from "./picker.js";
import { save, stage, undo } from "./stage.js";

/** `surround(list)` builds the screen around the list, and `describe(row)` may replace a row's snippet. */
export function rowList(surround, describe = snippet) {
  const list = h("ul.rows", { "aria-label": "Rows" });
  const overview = surround(list);
  const detail = h("div", { hidden: true, tabindex: -1 });
  let rows = [];
  let opened = null;
  let busy = false;

  const focus = (at) => list.children[Math.min(Math.max(at, 0), rows.length - 1)]?.firstChild.focus();
  const focused = () => [...list.children].indexOf(document.activeElement.parentElement);

  function item(row) {
    const label = row.label !== null ? className(row.label, state.classes) : row.seen ? "Skipped" : "No label";
    return h("li", {}, h(
      "button",
      { "data-id": row.id, onclick: () => open(row) },
      h("bdi.id", {}, row.id),
      describe(row),
      h("span.verdict", {}, h("span.badge", {}, label), row.is_doubtful && h("span.badge.warn", {}, "Doubtful")),
    ));
  }

  function replace(row) {
    const at = rows.findIndex((each) => each.row === row?.row);
    if (at >= 0) list.children[at].replaceWith(item((rows[at] = row)));
    return at;
  }

  function open(row) {
    const view = stage({ done: (changed) => close(changed?.row === row.row, changed) });
    opened = { view, at: rows.indexOf(row) };
    put(detail, h("button.back", { onclick: () => close() }, key("Esc"), "Back to the list"), view.element);
    [overview.hidden, detail.hidden] = [true, false];
    detail.focus();
    view.show(row);
  }

  function close(moveOn = false, changed = null) {
    replace(changed);
    put(detail);
    [overview.hidden, detail.hidden] = [false, true];
    focus(opened.at + moveOn);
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
    focus,
    clear() {
      rows = [];
      put(list);
    },
    add(more) {
      rows.push(...more);
      list.append(...more.map(item));
    },
    update: () => opened?.view.update(),
    onKey(event) {
      if (opened && event.key !== "Escape") return opened.view.onKey(event);
      const [at, name] = [focused(), classOfKey(event)];
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (opened) close();
      else if (step) focus(at + step);
      else if (event.repeat) return false;
      else if (name !== undefined && at >= 0) alone(async () => focus(replace((await save(rows[at], name)).row) + 1));
      else if (event.command === "u") alone(async () => focus(replace((await undo()).row)));
      else if (event.key === "/") overview.querySelector("input, select").focus();
      else return false;
      return true;
    },
  };
}
