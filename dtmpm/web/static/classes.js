// Add, rename, merge and remove classes. Each can be undone.

import { change, state } from "./api.js";
import { className, complain, count, empty, form, h, heading, put, say, whenChanged } from "./dom.js";
import { undo } from "./stage.js";

export function classesScreen() {
  const list = h("ul.classes", { "aria-label": "Classes" });
  const box = h("input", { name: "added", required: true, maxlength: 200, "aria-label": "New class", placeholder: "New class" });

  async function send(name, values, told) {
    try {
      await change(name, values);
      complain(null);
      say(h("b.saved", {}, "Saved"), ` ${told}`);
      box.value = "";
      if (name !== "add_classes") document.querySelector("main").focus();
      draw(state.classes);
    } catch (error) {
      complain(error);
    }
  }

  function edit(item, name, field, verb, told) {
    const cancel = () => {
      const at = [...list.children].indexOf(item);
      draw(state.classes);
      list.children[at].querySelector("button").focus();
    };
    const submit = () => send("rename_class", { old: name, new: field.value }, told(field.value));
    put(item, form(
      { class: "line", onkeydown: (event) => event.key === "Escape" && cancel() },
      submit,
      className(name, state.classes),
      field,
      h("button.primary", {}, verb),
      h("button", { type: "button", onclick: cancel }, "Cancel"),
    ));
    field.focus();
    field.select?.();
  }

  function line({ name, count: labels }) {
    const others = () => state.classes.filter((other) => other.name !== name);
    const rename = () => {
      const field = h("input", { value: name, required: true, maxlength: 200, "aria-label": "New name" });
      edit(item, name, field, "Rename", (to) => `“${name}” is now “${to}”`);
    };
    const merge = () => {
      const field = h("select", { "aria-label": "Merge into" }, others().map(({ name }) => h("option", { value: name }, name)));
      edit(item, name, field, "Merge", (to) => `“${name}” is merged into “${to}”`);
    };
    const remove = () => send("remove_class", { name }, `“${name}” is removed`);
    const button = (text, onclick) => h("button", { onclick, "aria-label": `${text} ${name}` }, text);
    const item = h(
      "li",
      {},
      className(name, state.classes),
      h("span.muted", {}, count(labels, "label")),
      h("span.actions", {}, button("Rename", rename), labels ? state.classes.length > 1 && button("Merge", merge) : button("Remove", remove)),
    );
    return item;
  }

  function draw(classes) {
    put(list, classes.length ? classes.map(line) : h("li", {}, empty("No classes yet", "Add at least two.")));
  }

  const redraw = whenChanged(draw);
  const add = () => send("add_classes", { names: [box.value] }, `“${box.value}” is a class`);
  const takeBack = () => undo().catch(complain);
  return {
    element: h(
      "div.narrow",
      {},
      heading("Classes", "Merging gives one class's labels to another. Every change can be undone."),
      form({ class: "line" }, add, box, h("button.primary", {}, "Add"), h("button", { type: "button", onclick: takeBack }, "Undo")),
      list,
    ),
    update: () => redraw(state.classes),
    onKey(event) {
      const action = { u: takeBack, "/": () => box.focus() }[event.command];
      if (!event.repeat) action?.();
      return Boolean(action);
    },
  };
}
