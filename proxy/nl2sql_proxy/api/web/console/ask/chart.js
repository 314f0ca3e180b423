// The chart of an answer. It starts as the server has picked it, and its reader can choose another.

import { choice, field, fill, h, remark } from "../common/dom.js";
import { plot } from "../common/plot.js";
import { bars, curves } from "./figures.js";
import { heading } from "./rows.js";

const WIDEST_RATIO = 20;
const MOST_MEASURES = 4;
const MOST_BARS = 100;
const MOST_SERIES = 8;

const placesOf = ({ scales }, ...roles) => [...scales.keys()].filter((place) => roles.includes(scales[place].role));

export const canChart = (answer) => answer.rows.length > 1 && answer.columns.length > 1 && placesOf(answer, "measure").length > 0;

export function chartView(answer) {
  const measures = placesOf(answer, "measure");
  const picked = answer.chart ?? { kind: "bar", x: placesOf(answer, "label", "period", "key")[0] ?? measures[1], y: [measures[0]], series: null };
  // A measure of another size gets a chart of its own, and so none is dropped.
  const beside = picked.series === null && picked.kind !== "scatter" ? measures.filter((place) => place !== picked.x) : [];
  const first = [...new Set([...picked.y, ...beside])].slice(0, Math.max(MOST_MEASURES, picked.y.length));
  const option = (place) => [heading(answer.columns[place]), place];
  const kind = choice([["Bars", "bar"], ["Line", "line"], ["Points", "scatter"]], picked.kind);
  const x = choice([...answer.columns.keys()].map(option), picked.x);
  const series = choice([["Nothing", ""], ...placesOf(answer, "label", "period", "key").map(option)], picked.series);
  const ordered = [...new Set([...first, ...measures])];
  const boxes = ordered.map((place) => h("input", { type: "checkbox", checked: first.includes(place) }));
  const place = h("div", { class: "stack" });
  const draw = () => fill(place, charts(answer, {
    kind: kind.value,
    x: Number(x.value),
    y: ordered.filter((each, number) => boxes[number].checked && each !== Number(x.value)),
    series: series.value === "" ? null : Number(series.value),
  }));
  draw();
  return [
    place,
    h("details", { open: !answer.chart }, h("summary", {}, "Change the chart"),
      h("div", { class: "filters", onchange: draw },
        field("Type", kind), field("Along", x), field("Split by", series),
        h("fieldset", { class: "row" }, h("legend", {}, "Show"),
          ordered.map((each, number) => h("label", { class: "row" }, boxes[number], option(each)[0]))))),
  ];
}

function charts(answer, chosen) {
  const { kind, x, y, series } = chosen;
  const distinct = (...places) => new Set(answer.rows.map((row) => JSON.stringify(places.map((place) => row[place])))).size;
  const repeats = distinct(x, series) < answer.rows.length;
  if (!y.length) return remark("Choose a column to show.");
  if (series !== null && distinct(series) > MOST_SERIES) return remark(`A chart can be split in up to ${MOST_SERIES} parts.`);
  if (repeats && (kind === "line" || (kind === "bar" && series !== null))) {
    return remark(`Several rows have the same ${heading(answer.columns[x])}, and nothing is added up here. Choose other columns.`);
  }
  if (kind === "bar" && (repeats ? answer.rows.length : distinct(x)) > MOST_BARS) {
    return remark(`That would be more than ${MOST_BARS} bars. Choose a line or points, or ask for the top ones.`);
  }
  const groups = series === null ? ofLikeSize(answer, y) : y.map((each) => [each]);
  const omitted = answer.columns.filter((_, place) => ![x, series, ...y].includes(place));
  return [
    answer.truncated && remark("The chart has only these first rows."),
    groups.map((own) => plot((width) => (kind === "bar" ? bars : curves)(answer, { ...chosen, y: own, repeats }, width),
      `A chart of ${own.map((each) => heading(answer.columns[each])).join(" and ")}. The tab Rows has its numbers.`)),
    omitted.length > 0 && h("p", { class: "meaning" }, `Only under Rows: ${omitted.map(heading).join(", ")}.`),
  ];
}

/** Groups the measures that can share an axis. */
function ofLikeSize({ scales }, measures) {
  const size = (place) => Math.max(...scales[place].numbers.map(Math.abs));
  const groups = [];
  for (const place of measures) {
    const isLike = ([other]) => size(place) <= size(other) * WIDEST_RATIO && size(other) <= size(place) * WIDEST_RATIO;
    const group = groups.find(isLike);
    if (group) group.push(place);
    else groups.push([place]);
  }
  return groups;
}
