// Draws with Plotly. That is large, and so is loaded on first use.

import { fill, h, problem } from "./dom.js";

export const COLOURS = ["#2a8c82", "#e08a3c", "#5b7fd6", "#c75d7a", "#8a6fc7", "#8fa33b", "#49a9c9", "#9a8572"];
let library;

const load = () => (library ??= new Promise((onload, fail) => {
  const onerror = () => {
    library = null;
    fail(new Error("the charts could not be loaded"));
  };
  document.head.append(h("script", { src: "console/plotly.js", onload, onerror }));
}));

// Plotly reads tags and links in its labels, and %{...} in some.
export const plain = (text) => (text ?? "null").replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const chart of document.querySelectorAll(".chart")) chart.dispatchEvent(new Event("restyle"));
});

/** `figure` gives the traces and axes for a width in pixels. */
export function plot(figure, description) {
  const place = h("div", { class: "chart", role: "img", "aria-label": description, style: `height: ${figure(600).height}px` });

  function draw() {
    const width = place.clientWidth;
    if (!width) return;
    const { traces, height, xaxis, yaxis, barmode = "group" } = figure(width);
    const style = getComputedStyle(document.body);
    const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: style.getPropertyValue("--line") };
    Plotly.react(place, traces, {
      width, height, barmode, bargap: 0.3, colorway: COLOURS, paper_bgcolor: "transparent", plot_bgcolor: "transparent",
      font: { family: style.fontFamily, color: style.color, size: 13 },
      margin: { l: 8, r: 16, t: 8, b: 8 }, showlegend: traces.length > 1,
      legend: { orientation: "h", yanchor: "bottom", y: 1 },
      xaxis: { ...axis, ...xaxis }, yaxis: { ...axis, ...yaxis },
    }, { displayModeBar: false });
  }

  // It is drawn once it has a width, and again whenever that or the theme changes.
  const redraw = () => load().then(draw).catch((error) => fill(place, problem(error)));
  new ResizeObserver(redraw).observe(place);
  place.addEventListener("restyle", redraw);
  return place;
}
