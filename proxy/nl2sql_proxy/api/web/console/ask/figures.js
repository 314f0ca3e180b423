// Turns chosen columns into Plotly's traces and axes.

import { plain } from "../common/plot.js";
import { heading, readable } from "./rows.js";

const PIXELS_A_LETTER = 7.5;

/** Shortens labels, but never so that two of them read the same. */
export function shortened(labels, longest) {
  const cut = (text) => (text.length > longest ? `${text.slice(0, longest - 1)}…` : text);
  const rivals = (texts, place) => labels.filter((other, own) => texts[own] === texts[place] && other !== labels[place]);
  const starts = labels.map(cut);
  const middles = labels.map((label, place) => {
    const others = rivals(starts, place);
    if (!others.length) return starts[place];
    let shared = 0;
    while (others.every((other) => other[shared] === label[shared])) shared += 1;
    return cut(`…${label.slice(Math.max(0, shared - 6))}`);
  });
  return labels.map((label, place) => (rivals(middles, place).length ? label : middles[place]));
}

/** Returns a name, a measure and the numbers of the rows, for each trace. */
function seriesOf(answer, { y, series }) {
  const rows = [...answer.rows.keys()];
  if (series === null) return y.map((measure) => ({ name: heading(answer.columns[measure]), measure, rows }));
  return [...Map.groupBy(rows, (row) => answer.rows[row][series]).values()]
    .map((own) => ({ name: readable(answer, own[0], series), measure: y[0], rows: own }));
}

const title = (answer, places) => ({ text: places.length === 1 ? plain(heading(answer.columns[places[0]])) : "" });

const tip = (answer, row, x, measure) => plain(`${readable(answer, row, x)}: ${readable(answer, row, measure)}`);

/** Returns where each row stands along an axis of labels, and those labels. */
function categories(answer, x, isEachRowApart) {
  const keys = answer.rows.map((cells, row) => (isEachRowApart ? row : cells[x]));
  const distinct = [...new Set(keys)];
  return {
    places: keys.map((key) => distinct.indexOf(key)),
    labels: distinct.map((key) => readable(answer, keys.indexOf(key), x) ?? "null"),
  };
}

export function bars(answer, chosen, width) {
  const { places, labels } = categories(answer, chosen.x, chosen.repeats);
  const traces = seriesOf(answer, chosen).map(({ name, measure, rows }) => ({
    type: "bar", orientation: "h", name: plain(name), hovertemplate: "%{customdata}",
    x: rows.map((row) => answer.scales[measure].numbers[row]),
    y: rows.map((row) => places[row]),
    customdata: rows.map((row) => tip(answer, row, chosen.x, measure)),
  }));
  const longest = Math.min(36, Math.floor(0.4 * width / PIXELS_A_LETTER));
  return {
    traces,
    height: 80 + labels.length * (12 + 14 * traces.length),
    xaxis: { title: title(answer, chosen.y) },
    yaxis: {
      autorange: "reversed", showgrid: false, ticklabelstandoff: 8,
      tickvals: [...labels.keys()], ticktext: shortened(labels, longest).map(plain),
    },
  };
}

export function curves(answer, chosen, width) {
  const { x, kind } = chosen;
  const scale = answer.scales[x];
  const places = scale.numbers ?? categories(answer, x, false).places;
  const hasGaps = kind === "line" && scale.role === "period" && scale.is_regular;
  const traces = seriesOf(answer, chosen).map(({ name, measure, rows }) => {
    const sorted = rows.filter((row) => places[row] !== null).sort((one, other) => places[one] - places[other]);
    // A line must not run through a period that has no row. Null stands for such a gap.
    const isAfterGap = (row, number) => hasGaps && number > 0 && places[row] - places[sorted[number - 1]] > 1.5;
    const points = sorted.flatMap((row, number) => (isAfterGap(row, number) ? [null, row] : [row]));
    const each = (value) => points.map((row) => (row === null ? null : value(row)));
    const isDense = points.length > 60 && !points.includes(null);
    return {
      type: "scatter", name: plain(name), hovertemplate: "%{customdata}",
      mode: kind === "scatter" ? "markers" : isDense ? "lines" : "lines+markers",
      marker: { size: points.length > 60 ? 4 : 7 },
      x: each((row) => places[row]),
      y: each((row) => answer.scales[measure].numbers[row]),
      customdata: each((row) => tip(answer, row, x, measure)),
    };
  });
  return {
    traces,
    height: 320,
    xaxis: { title: title(answer, [x]), showgrid: false, ...(scale.role !== "measure" && ticks(answer, x, places, width)) },
    yaxis: { title: title(answer, chosen.y), rangemode: "tozero" },
  };
}

/** Labels as many places as have room. */
function ticks(answer, x, places, width) {
  const labelled = new Map(places.map((place, row) => [place, readable(answer, row, x) ?? "null"]));
  labelled.delete(null);
  const all = [...labelled.keys()].sort((one, other) => one - other);
  const texts = shortened(all.map((place) => labelled.get(place)), 22);
  const pixels = PIXELS_A_LETTER * (2 + Math.max(...texts.map((text) => text.length)));
  const room = (all.at(-1) - all[0]) * pixels / (width - 90);
  const kept = [];
  for (const [number, place] of all.entries()) if (!kept.length || place - all[kept.at(-1)] >= room) kept.push(number);
  return { tickvals: kept.map((number) => all[number]), ticktext: kept.map((number) => plain(texts[number])), tickangle: 0 };
}
