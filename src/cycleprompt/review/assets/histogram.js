
const BIN_COUNT = 20;
const getBinIndex = (fraction) => clamp(Math.floor(fraction * BIN_COUNT + 1e-9), 0, BIN_COUNT - 1);

function renderHistogram(entries, state) {
  const counts = new Array(BIN_COUNT).fill(0);
  for (const entry of entries) if (getScore(entry) !== null) counts[getBinIndex(getScore(entry))]++;
  const maxCount = Math.max(1, ...counts);
  const [low, high] = [Number(state.min || 0), Number(state.max || 1)];
  const bars = counts.map((count, index) => {
    const [start, end] = [index / BIN_COUNT, (index + 1) / BIN_COUNT];
    const title = `${formatScore(start)} to ${formatScore(end)}: ${formatCount(count, "item")}`;
    const height = count > 0 ? `max(3px, ${(100 * count) / maxCount}%)` : "0";
    return html("div", { class: end > low && start < high ? "bin selected" : "bin", title }, html("div", { style: `height:${height}` }));
  });
  const total = counts.reduce((sum, count) => sum + count);
  getElement("histogram").setAttribute("aria-label", `Histogram of ${formatCount(total, "score")}`);
  setChildren(getElement("histogram"), bars);
}

// A click selects one bin and a drag selects a range.
function listenToHistogram(onSelect) {
  const histogram = getElement("histogram");
  let firstBin = null;
  const findBin = (event) => getBinIndex((event.clientX - histogram.getBoundingClientRect().left) / histogram.clientWidth);
  const selectRange = (event, replace) => {
    const bins = [firstBin, findBin(event)];
    onSelect({ min: String(Math.min(...bins) / BIN_COUNT), max: String((Math.max(...bins) + 1) / BIN_COUNT) }, { replace });
  };
  histogram.addEventListener("pointerdown", (event) => {
    histogram.setPointerCapture(event.pointerId);
    firstBin = findBin(event);
    selectRange(event, false);
  });
  histogram.addEventListener("pointermove", (event) => firstBin !== null && selectRange(event, true));
  histogram.addEventListener("lostpointercapture", () => (firstBin = null));
}
