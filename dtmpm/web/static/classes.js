// Add, describe, rename, merge and remove classes.

import { change, CONFLICT, descriptionOf, state } from "./api.js";
import { className, complain, count, empty, form, h, heading, put, say, whenChanged } from "./dom.js";
import { keepingFocus, restFocus } from "./keys.js";
import { retrace } from "./stage.js";

async function send(name, values, told) {
  await change(name, values);
  complain(null);
  say(h("b.saved", {}, "Saved"), ` ${told}`);
}

/** One class's line. While it is being edited, nothing redraws it. */
function classLine(name) {
  const element = h("li");
  let isEdited = false;

  function edit(field, verb, submit) {
    const onkeydown = (event) => event.key === "Escape" && (event.preventDefault(), close());
    const button = h("button.primary", {}, verb);
    const cancel = h("button", { type: "button", onclick: close }, "Cancel");
    isEdited = true;
    put(element, form({ class: "line", onkeydown }, () => submit().catch(complain), className(name, state.classes), field, button, cancel));
    (field.matches("input, select") ? field : cancel).focus();
    field.select?.();
  }

  function close() {
    isEdited = false;
    if (!element.isConnected) return restFocus();
    draw();
    element.querySelector("button").focus();
  }

  const mergeInto = (to) => send("rename_class", { old: name, new: to, may_merge: true }, `“${name}” is merged into “${to}”`).then(close);

  function rename() {
    const field = h("input", { value: name, required: true, maxlength: 200, "aria-label": "New name" });
    edit(field, "Rename", () => send("rename_class", { old: name, new: field.value }, `“${name}” is now “${field.value}”`).then(close, (error) => {
      if (error.status !== CONFLICT) throw error;
      edit(h("span.question", { role: "alert" }, `${error.message} Merge the two?`), "Merge", () => mergeInto(field.value));
    }));
  }

  function merge() {
    const others = state.classes.filter((other) => other.name !== name);
    const field = h("select", { "aria-label": "Merge into" }, others.map((other) => h("option", { value: other.name }, other.name)));
    edit(field, "Merge", () => mergeInto(field.value));
  }

  function describe() {
    const field = h("input", { value: descriptionOf(name), maxlength: 2000, "aria-label": "Description", placeholder: "What belongs in this class" });
    edit(field, "Save", () => send("describe_class", { name, text: field.value }, `the description of “${name}”`).then(close));
  }

  const remove = () => send("remove_class", { name }, `“${name}” is removed`).then(close, complain);
  const button = (text, onclick) => h("button", { onclick, "aria-label": `${text} ${name}`, "data-focus": `${text} ${name}` }, text);
  const labels = () => state.classes.find((each) => each.name === name)?.count ?? 0;

  function draw() {
    if (isEdited) return;
    const last = labels() ? state.classes.length > 1 && button("Merge", merge) : button("Remove", remove);
    put(
      element,
      className(name, state.classes),
      h("span.muted", {}, count(labels(), "label")),
      h("span.actions", {}, button("Describe", describe), button("Rename", rename), last),
      descriptionOf(name) && h("p.description", { dir: "auto" }, descriptionOf(name)),
    );
  }

  const redraw = whenChanged(draw);
  return { element, update: (at) => redraw(at, labels(), descriptionOf(name), state.classes.length > 1) };
}

export function classesScreen() {
  const list = h("ul.classes", { "aria-label": "Classes" });
  const box = h("input", { name: "added", required: true, maxlength: 200, "aria-label": "New class", placeholder: "New class" });
  let lines = new Map();

  const arrange = whenChanged((names) => {
    lines = new Map(names.map((name) => [name, lines.get(name) ?? classLine(name)]));
    put(list, names.length ? [...lines.values()].map(({ element }) => element) : h("li", {}, empty("No classes yet", "Add at least two.")));
  });
  const add = () => send("add_classes", { names: [box.value] }, `“${box.value.trim()}” is a class`).then(() => (box.value = ""), complain);
  const [undo, redo] = ["undo", "redo"].map((way) => () => retrace(way).catch(complain));
  const button = (text, onclick) => h("button", { type: "button", onclick }, text);
  return {
    element: h(
      "div.narrow",
      {},
      heading("Classes", "Descriptions show while you label. Merging gives one class's labels to another, and can be undone."),
      form({ class: "line" }, add, box, h("button.primary", {}, "Add"), button("Undo", undo), button("Redo", redo)),
      list,
    ),
    update: () => keepingFocus(() => {
      arrange(state.classes.map(({ name }) => name));
      [...lines.values()].forEach((line, at) => line.update(at));
    }),
    onKey(event) {
      const action = { u: undo, y: redo, "/": () => box.focus() }[event.command];
      if (!event.repeat) action?.();
      return Boolean(action);
    },
  };
}
