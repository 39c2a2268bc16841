
const PLOT = { width: 400, height: 200, left: 42, right: 16, top: 10, bottom: 38 };
const COLOR_COUNT = 8;

// Each series has a `name`, a `colorIndex` and `points` of {x, y}, which may have an `interval`.
function renderPlot(series, xLabel, description) {
  const { width, height, left, right, top, bottom } = PLOT;
  const points = series.flatMap((entry) => entry.points);
  const yValues = points.flatMap((point) => [point.y, ...(point.interval ?? [])]);
  const yMin = Math.floor(Math.min(...yValues) * 10) / 10;
  const yMax = Math.max(yMin + 0.1, Math.ceil(Math.max(...yValues) * 10) / 10);
  const xLimit = Math.max(1, ...points.map((point) => point.x));
  const tickStep = Math.ceil(xLimit / 6);
  const tickCount = Math.ceil(xLimit / tickStep);
  const scaleX = (value) => left + 8 + (value / (tickStep * tickCount)) * (width - left - right - 8);
  const scaleY = (value) => height - bottom - ((value - yMin) / (yMax - yMin)) * (height - top - bottom);

  const gridLines = [yMin, (yMin + yMax) / 2, yMax].map((value) => [
    svg("line", { x1: left, x2: width - right, y1: scaleY(value), y2: scaleY(value), class: "grid" }),
    svg("text", { x: left - 6, y: scaleY(value) + 4, "text-anchor": "end" }, formatScore(value)),
  ]);
  const ticks = Array.from({ length: tickCount + 1 }, (_, index) =>
    svg("text", { x: scaleX(index * tickStep), y: height - bottom + 17, "text-anchor": "middle" }, index * tickStep));
  const renderPoint = (name, { x, y, interval }) => [
    interval && svg("line", { x1: scaleX(x), x2: scaleX(x), y1: scaleY(interval[0]), y2: scaleY(interval[1]) }),
    svg("circle", { cx: scaleX(x), cy: scaleY(y), r: 4 }, svg("title", {}, `${name}: ${y.toFixed(3)}`)),
  ];
  const getColorStyle = (entry) => `color:var(--series-${entry.colorIndex % COLOR_COUNT})`;
  const marks = series.map((entry) =>
    svg("g", { class: "series", style: getColorStyle(entry), "data-series": entry.name },
      svg("polyline", { points: entry.points.map(({ x, y }) => `${scaleX(x)},${scaleY(y)}`).join(" ") }),
      entry.points.map((point) => renderPoint(entry.name, point))));
  const axisLabel = svg("text", { x: (width + left) / 2, y: height - 3, "text-anchor": "middle" }, xLabel);
  const legend = series.map((entry) => html("span", {}, html("span", { style: getColorStyle(entry) }, "● "), entry.name));
  return html("figure", { class: "plot" },
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description }, gridLines, ticks, axisLabel, marks),
    (series.length > 1 || run.is_evaluation) && html("figcaption", {}, legend));
}

function renderDriftPlot(similarities) {
  const series = [["to the source", "to_source"], ["to the previous step", "to_previous"]].map(([name, key], colorIndex) =>
    ({ name, colorIndex, points: similarities.map((entry, x) => ({ x, y: entry[key] })) }));
  return renderPlot(series, "step", "Similarity by step");
}
