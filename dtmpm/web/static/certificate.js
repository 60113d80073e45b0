// A certificate, in the words that it came with and in figures.

import { state } from "./api.js";
import { className, h, number, percent, range, section, table, tile } from "./dom.js";

function figure(entry, name) {
  return entry[name] === null ? "unknown" : [percent(entry[name], 1), h("span.muted", {}, ` (${range(entry[`${name}_interval`])})`)];
}

function tiles({ accepted, review, audited, is_nightly: isNightly }) {
  const left = state.plan?.step === "review" ? state.plan.remaining : review;
  return h(
    "dl.tiles",
    {},
    tile("Accepted", number(accepted), "the model's label stands"),
    isNightly ? tile("Not yet accepted", number(review), "left to later nights") : tile("To review", number(left), "not covered until answered"),
    tile("Answered", number(state.labeled), isNightly ? "with the nights' rows" : `${number(audited)} in the audit`),
  );
}

function byClass({ classes }) {
  const line = (entry) => [className(entry.name, state.classes), ...["precision", "recall", "share"].map((name) => figure(entry, name))];
  return section("By class", "The model's own labels as the audit found them, before any review.", h(
    "div.scroll.tall",
    { tabindex: 0, role: "group", "aria-label": "Figures by class" },
    table("Figures by class", ["Class", "Precision", "Recall", "True share"], classes.map(line)),
  ));
}

/** A weak class comes before the guarantee. After nightly updates, the first audit's figures are out of date. */
export function certificateView(certificate) {
  const { statement: [guarantee, ...rest], weakness, accepted, warnings } = certificate;
  const summary = [
    weakness !== "" && h("section.card.stack.weakness", {}, h("h2", {}, "A class is often missed"), h("p", {}, weakness)),
    h(
      `section.card.stack.certificate${weakness || !accepted ? ".plain" : ""}`,
      {},
      h("h2", {}, "Certificate"),
      h("p.lead", {}, guarantee),
      rest.map((text) => h("p", {}, text)),
    ),
    warnings.map((text) => h("p.notice", {}, text)),
    tiles(certificate),
  ];
  return { summary, details: !certificate.is_nightly && byClass(certificate) };
}
