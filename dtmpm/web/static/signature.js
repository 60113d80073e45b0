// The name of the person at this tab. Answers under a name are votes, and overwrite no one else's.

import { ask, state } from "./api.js";
import { form, h, put, say, whenChanged } from "./dom.js";
import { restFocus } from "./keys.js";

export function signature() {
  const box = h("input", { maxlength: 100, "aria-label": "Your name", placeholder: "Your name" });
  const why = "With a name, your answers in this tab count as votes beside other people's. Leave it empty if you work alone.";
  const dialog = h("dialog.signature", { "aria-label": "Who is labelling?", onclose: restFocus }, form(
    { class: "stack" },
    sign,
    h("h2", {}, "Who is labelling?"),
    h("p.muted", {}, why),
    h("div.line", {}, box, h("button.primary", {}, "Save")),
  ));
  const button = h("button.signer", { onclick: open, title: "Who is labelling (N)" });
  const draw = whenChanged((name) => put(button, h("bdi", {}, name || "Name")));

  function open() {
    box.value = state.annotator;
    dialog.showModal();
  }

  async function sign() {
    const { annotator } = (await ask("sign", { name: box.value })).state;
    say(annotator ? `You are labelling as “${annotator}”.` : "Your answers carry no name.");
    dialog.close();
  }

  document.body.append(dialog);
  return { element: button, open, update: () => draw(state.annotator) };
}
