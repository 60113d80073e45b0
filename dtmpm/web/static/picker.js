// Choosing a class: a key and a button for each of a few, and a box to type in for any number.

import { descriptionOf, state } from "./api.js";
import { className, h, key, number, put, whenChanged } from "./dom.js";
import { classKeys, hasManyClasses } from "./keys.js";

const plain = (text) => text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "").replace(/[\s_]+/g, " ").trim();

function matching(typed) {
  const wanted = plain(typed);
  const rank = ({ name }) => (name === typed ? 0 : plain(name) === wanted ? 1 : plain(name).startsWith(wanted) ? 2 : 3);
  const found = state.classes.filter(({ name }) => wanted.split(" ").every((word) => plain(name).includes(word)));
  return wanted ? found.sort((a, b) => rank(a) - rank(b)) : found;
}

/** `choose(name, isNew)` is called with the class. A new one takes a deliberate step, so no typo makes one. */
export function picker(choose) {
  const list = h("div.options", { id: "options", role: "listbox", "aria-label": "Classes" });
  const box = h("input", {
    role: "combobox",
    "aria-label": "Type a class",
    "aria-controls": "options",
    "aria-expanded": "true",
    "aria-autocomplete": "list",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 200,
    oninput: () => draw(box.value.trim() && matching(box.value).length ? 0 : -1),
    onblur: () => draw(-1),
    onkeydown,
  });
  let options = [];
  let active = -1;

  function clear() {
    box.value = "";
    draw(-1);
  }

  function pick({ name, isNew }) {
    clear();
    if (!hasManyClasses()) box.blur();
    choose(name, isNew);
  }

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step && options.length) draw((Math.max(active, -Math.max(step, 0)) + step + options.length) % options.length);
    else if (event.key === "Enter" && !event.repeat && active >= 0) pick(options[active]);
    else if (event.key === "Enter" && options[0]?.isNew) draw(0);
    else if (event.key === "Escape" && box.value) clear();
    else return;
    event.preventDefault();
  }

  const drawOptions = whenChanged((options, keys) => {
    const shortcuts = new Map(keys);
    put(list, options.map((option, at) => h(
      "div.option",
      {
        id: `option-${at}`,
        role: "option",
        "aria-keyshortcuts": shortcuts.get(option.name),
        onmousedown: (event) => event.preventDefault(),
        onclick: () => pick(option),
      },
      option.isNew
        ? [key("+"), h("span", {}, "New class “", h("bdi", {}, option.name), "”")]
        : [
          shortcuts.has(option.name) && key(shortcuts.get(option.name)),
          className(option.name, state.classes),
          h("span.muted", { "aria-hidden": "true" }, number(option.count)),
          option.description && h("span.description", { dir: "auto", title: option.description }, option.description),
        ],
    )));
  });

  function draw(at = active) {
    const typed = box.value.trim();
    options = matching(typed).map((each) => ({ ...each, description: descriptionOf(each.name) }));
    if (typed && !options.some(({ name }) => plain(name) === plain(typed))) options.push({ name: typed, isNew: true });
    active = Math.min(at, options.length - 1);
    drawOptions(options, [...classKeys()]);
    box.placeholder = hasManyClasses() ? `Type one of ${state.classes.length} classes` : "Type a class  ( / )";
    list.classList.toggle("many", hasManyClasses());
    [...list.children].forEach((option, at) => option.setAttribute("aria-selected", at === active));
    if (active >= 0) box.setAttribute("aria-activedescendant", `option-${active}`);
    else box.removeAttribute("aria-activedescendant");
    if (active >= 0) list.children[active].scrollIntoView({ block: "nearest" });
  }

  draw();
  return { element: h("div.picker", {}, box, list), box, draw: () => draw() };
}
