// Draws the chart that the server picked, with Plotly. That is large, and so is loaded on first use.

import { fill, h, problem } from "./dom.js";

const COLOURS = ["#2a8c82", "#e08a3c", "#5b7fd6", "#c75d7a", "#8a6fc7", "#8fa33b", "#49a9c9", "#9a8572"];
const LONGEST_LABEL = 22;
let library;

const load = () => (library ??= new Promise((onload, fail) => {
  const onerror = () => {
    library = null;
    fail(new Error("the charts could not be loaded"));
  };
  document.head.append(h("script", { src: "console/plotly.js", onload, onerror }));
}));

// Plotly reads tags and links in its labels, and %{...} in some.
const plain = (text) => (text ?? "null").replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const short = (text) => (text?.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text);
const heading = (column) => column.name.replaceAll("_", " ");

export function chartView({ chart, columns, rows }) {
  if (chart.kind === "number") {
    return h("p", { class: "figure" }, rows[0][0], h("small", {}, heading(columns[0])));
  }
  const groups = new Map();
  for (const row of rows) {
    const name = chart.series === null ? "" : row[chart.series];
    (groups.get(name) ?? groups.set(name, []).get(name)).push(row);
  }
  const series = [...groups].flatMap(([name, own]) => chart.y.map((y) => ({
    name: plain(chart.series === null ? heading(columns[y]) : name),
    points: own.map((row) => [row[chart.x], row[y] === null ? null : Number(row[y])]),
  })));
  const measure = chart.y.length === 1 ? plain(heading(columns[chart.y[0]])) : "";
  const figure = chart.kind === "bar"
    ? bars(series, [...new Set(rows.map((row) => row[chart.x]))], measure)
    : curves(series, chart.kind, columns[chart.x], measure);
  const omitted = columns.filter((_, place) => ![chart.x, chart.series, ...chart.y].includes(place));
  return [
    plot(figure, `A ${chart.kind} chart. The tab Rows has its numbers.`),
    omitted.length > 0 && h("p", { class: "meaning" }, `Only under Rows: ${omitted.map(heading).join(", ")}.`),
  ];
}

// Bars go by number, since two labels may be the same once they are shortened.
const bars = (series, labels, measure) => ({
  traces: series.map(({ name, points }) => ({
    type: "bar", orientation: "h", name, hovertemplate: "%{customdata}: %{x:,}",
    x: points.map(([, value]) => value),
    y: points.map(([label]) => labels.indexOf(label)),
    customdata: points.map(([label]) => plain(label)),
  })),
  height: 80 + labels.length * (20 + 14 * series.length),
  xaxis: { title: { text: measure } },
  yaxis: {
    autorange: "reversed", showgrid: false, ticklabelstandoff: 8,
    tickvals: [...labels.keys()], ticktext: labels.map((label) => plain(short(label))),
  },
});

function curves(series, kind, axis, measure) {
  const isTime = axis.kind === "time";
  const place = (x) => (isTime || x === null ? x : Number(x));
  const isPeriodNumber = kind === "line" && !isTime;
  return {
    traces: series.map(({ name, points }) => {
      const sorted = points.map(([x, y]) => [place(x), y]).sort(([a], [b]) => (a > b) - (a < b));
      return {
        type: "scatter", name, x: sorted.map(([x]) => x), y: sorted.map(([, y]) => y),
        mode: kind === "scatter" ? "markers" : points.length > 60 ? "lines" : "lines+markers",
      };
    }),
    height: 320,
    xaxis: {
      title: { text: plain(heading(axis)) }, type: isTime ? "date" : "linear", showgrid: false,
      ...(isPeriodNumber && series[0].points.length <= 15 && { tickvals: series.flatMap(({ points }) => points.map(([x]) => Number(x))), tickformat: "d" }),
    },
    yaxis: { title: { text: measure }, rangemode: "tozero" },
  };
}

export function plot({ traces, height, xaxis, yaxis, barmode = "group" }, description) {
  const place = h("div", { class: "chart", role: "img", "aria-label": description, style: `height: ${height}px` });
  const style = getComputedStyle(document.body);
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: style.getPropertyValue("--line") };
  const layout = {
    colorway: COLOURS, paper_bgcolor: "transparent", plot_bgcolor: "transparent", bargap: 0.3, barmode,
    font: { family: style.fontFamily, color: style.color, size: 13 },
    margin: { l: 8, r: 8, t: 8, b: 8 }, showlegend: traces.length > 1,
    legend: { orientation: "h", yanchor: "bottom", y: 1 },
    xaxis: { ...axis, ...xaxis }, yaxis: { ...axis, ...yaxis },
  };
  // It is drawn once it has a width, and again whenever that changes.
  new ResizeObserver(() => {
    const draw = () => place.clientWidth
      && Plotly.react(place, traces, { ...layout, height, width: place.clientWidth }, { displayModeBar: false });
    load().then(draw).catch((error) => fill(place, problem(error)));
  }).observe(place);
  return place;
}
