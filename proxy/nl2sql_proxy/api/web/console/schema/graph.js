// A table between those that refer to it and those that it refers to. Of many, a few are drawn at a time.

import { count, field, fill, h, plainButton, svg } from "../common/dom.js";

const MOST_DRAWN = 10;
const BOX = { width: 200, height: 32, across: 262, down: 42, letters: 27 };

export function joinsView({ name, joins, children }, addressOf) {
  const sides = [children, joins.map((join) => ({ ...join, name: join.parent }))].map((side) =>
    [...Map.groupBy(side, (join) => join.name)].map(([other, own]) => ({
      name: other,
      columns: own.map((join) => join.columns.join(", ")).join("; "),
      inferred: own.every((join) => join.inferred),
    })));
  const place = h("div", { class: "stack" });
  const filter = h("input", { type: "search" });
  const position = h("span", { class: "quiet", role: "status" });
  let page = 0;

  function draw(step = 0) {
    const text = filter.value.trim().toLowerCase();
    const found = sides.map((side) => side.filter((join) => join.name.toLowerCase().includes(text)));
    const pages = Math.max(1, ...found.map((side) => Math.ceil(side.length / MOST_DRAWN)));
    page = step ? (page + step + pages) % pages : 0;
    const shown = found.map((side) => (side.length > MOST_DRAWN ? side.slice(page * MOST_DRAWN, (page + 1) * MOST_DRAWN) : side));
    fill(position, `Part ${page + 1} of ${pages}`);
    fill(place, graph(name, shown, addressOf));
  }

  filter.addEventListener("input", () => draw());
  draw();
  return [
    h("p", { class: "quiet" },
      `It is referred to by ${count(sides[0].length, "table")}, on the left, and refers to ${sides[1].length}, on the right. Dashed joins are inferred.`),
    sides.some((side) => side.length > MOST_DRAWN) && h("div", { class: "filters" },
      field("Joined table", filter), plainButton("Previous", () => draw(-1)), plainButton("Next", () => draw(1)), position),
    place,
  ];
}

function graph(name, [children, parents], addressOf) {
  const height = BOX.down * Math.max(1, children.length, parents.length);
  const middle = children.length ? BOX.across : 0;
  const width = middle + (parents.length ? BOX.across : 0) + BOX.width;
  const centre = (height - BOX.height) / 2;
  const short = (text) => (text.length > BOX.letters ? `${text.slice(0, 12)}…${text.slice(13 - BOX.letters)}` : text);
  const box = (text, x, y) => [
    svg("rect", { x, y, width: BOX.width, height: BOX.height, rx: 7 }),
    svg("text", { x: x + BOX.width / 2, y: y + 21 }, short(text)),
  ];
  const side = (joins, x) => joins.map((join, number) => {
    const y = centre + (number - (joins.length - 1) / 2) * BOX.down;
    const [[x1, y1], [x2, y2]] = x < middle ? [[x + BOX.width, y], [middle, centre]] : [[middle + BOX.width, centre], [x, y]];
    const [bend, down] = [(x1 + x2) / 2, BOX.height / 2];
    return [
      svg("path", {
        class: `edge ${join.inferred ? "inferred" : ""}`,
        d: `M${x1} ${y1 + down}C${bend} ${y1 + down} ${bend} ${y2 + down} ${x2} ${y2 + down}`,
      }),
      svg("a", { class: "node", href: addressOf(join.name), "aria-label": join.name },
        svg("title", {}, `${join.name}, by ${join.columns}`), box(join.name, x, y)),
    ];
  });
  return h("div", { class: "scroll graph", tabindex: 0 },
    svg("svg", { viewBox: `-2 0 ${width + 4} ${height}`, style: `max-width: ${width}px; min-width: ${0.85 * width}px` },
      side(children, 0), side(parents, middle + BOX.across), svg("g", { class: "node chosen" }, box(name, middle, centre))));
}
