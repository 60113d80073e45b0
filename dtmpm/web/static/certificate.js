// A certificate, in the words that it came with and in figures.

import { state } from "./api.js";
import { className, h, number, percent, range, table, tile } from "./dom.js";

function figure(entry, name) {
  return entry[name] === null ? "unknown" : [percent(entry[name], 1), h("span.muted", {}, ` (${range(entry[`${name}_interval`])})`)];
}

/** `actions` stand between the headline figures and the details. */
export function certificateView(certificate, actions) {
  const [guarantee, ...rest] = certificate.statement;
  const line = (entry) => [className(entry.name, state.classes), ...["precision", "recall", "share"].map((name) => figure(entry, name))];
  return [
    h(
      `section.card.stack.certificate${certificate.review && !certificate.accepted ? ".none" : ""}`,
      {},
      h("h2", {}, "Certificate"),
      h("p.lead", {}, guarantee),
      [...rest, ...certificate.advice].map((text) => h("p", {}, text)),
    ),
    certificate.warnings.map((text) => h("p.notice", {}, text)),
    h(
      "dl.tiles",
      {},
      tile("Accepted", number(certificate.accepted), "the model's label stands"),
      tile("To review", number(certificate.review), "not covered by the guarantee"),
      tile("Labelled by you", number(certificate.given + certificate.audited), `${number(certificate.audited)} in the audit`),
    ),
    actions,
    h(
      "section.card.stack",
      {},
      h("h2", {}, "By class"),
      h(
        "div.scroll.tall",
        { tabindex: 0, role: "group", "aria-label": "Figures by class" },
        table("Figures by class", ["Class", "Precision", "Recall", "True share"], certificate.classes.map(line)),
      ),
    ),
  ];
}
