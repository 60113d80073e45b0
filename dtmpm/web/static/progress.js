// How the labelling stands, by the model's own estimates. Only an audit measures them.

import { ask, state } from "./api.js";
import { className, colour, count, empty, h, heading, loading, number, percent, put, range, svg, table, tile, whenChanged } from "./dom.js";

const CHART = { width: 440, height: 230, left: 44, right: 24, top: 22, bottom: 44 };

function curveChart(points) {
  const { width, height, left, right, top, bottom } = CHART;
  const worst = Math.max(...points.map(({ error }) => error));
  const step = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25].find((each) => 4 * each >= worst);
  const x = (labels) => left + ((width - left - right) * labels) / points.at(-1).labels;
  const y = (error) => height - bottom - ((height - top - bottom) * error) / (4 * step);
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  const spoken = points.map(({ labels, error }) => `${percent(error, 1)} with ${labels} labels`).join(", ");
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `Estimated error: ${spoken}` },
    [0, 1, 2, 3, 4].map((tick) => tick * step).map((error) => [
      svg("line", { x1: left, x2: width - right, y1: y(error), y2: y(error) }),
      text(left - 8, y(error) + 4, "end", percent(error, step < 0.01 ? 1 : 0)),
    ]),
    svg("polyline", { points: points.map(({ labels, error }) => `${x(labels)},${y(error)}`).join(" ") }),
    points.map(({ labels, error }) => [
      svg("circle", { cx: x(labels), cy: y(error), r: 4 }),
      text(x(labels), y(error) - 10, "middle", percent(error, 1)),
      text(x(labels), height - bottom + 18, "middle", number(labels)),
    ]),
    text((left + width - right) / 2, height - 4, "middle", "Labels"),
  );
}

function shares(progress) {
  const line = ({ name, count: labels }, at) => {
    const share = progress.class_shares.find(([each]) => each === name)?.[1];
    const bar = h("span.track", {}, h(`i.${colour(at)}`, { style: { width: percent(share ?? 0, 1) } }));
    return [className(name, state.classes), number(labels), share === undefined ? "–" : [bar, h("span.figure", {}, percent(share, 1))]];
  };
  return table("Class shares", ["Class", "Labels", "Share of all rows"], state.classes.map(line));
}

function content(progress) {
  const { status, problem } = state.model;
  if (problem) return empty("The model could not be fitted", problem, h("button", { onclick: () => ask("refit") }, "Try again"));
  if (!progress && status !== "ready") return loading("Fitting the model");
  if (!progress) {
    const links = [h("a.button.primary", { href: "#label" }, "Label"), h("a.button", { href: "#find" }, "Find an example")];
    return empty("No model yet", "It is fitted as soon as two classes each have a label.", links);
  }
  const curve = progress.learning_curve;
  return [
    h(
      "dl.tiles",
      {},
      tile("Labelled", number(state.labeled), `of ${count(state.rows, "row")}; ${number(state.skipped)} skipped`),
      progress.error_estimate === null
        ? tile("Estimated error", "Unknown", "until more classes have labels")
        : tile("Estimated error", percent(progress.error_estimate, 1), `likely ${range(progress.error_interval)}`),
      tile("Doubtful labels", number(progress.doubtful), h("a", { href: "#review" }, "Review the labels")),
    ),
    h(
      "div.pair",
      {},
      h(
        "section.card.stack",
        {},
        h("h2", {}, "Learning curve"),
        curve.length > 1 ? curveChart(curve) : empty("Too few labels for a curve", "It appears from about 20."),
      ),
      h("section.card.stack", {}, h("h2", {}, "Class shares"), h("div.scroll.tall", { tabindex: 0, role: "group", "aria-label": "Class shares" }, shares(progress))),
    ),
    progress.warnings.map((text) => h("p.notice", {}, text)),
  ];
}

export function progressScreen() {
  const body = h("div.stack.wide", {}, loading("Loading"));
  const redraw = whenChanged(async () => put(body, content((await ask("progress")).progress)));
  return {
    element: h("div.narrow", {}, heading("Progress", "These are the model's own estimates. An audit measures the error."), body),
    update: () => redraw(state.model.status, state.model.labels, state.model.problem, state.classes),
  };
}
