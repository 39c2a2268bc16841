
const ROW_HEIGHT = 64;
const MAX_LIST_HEIGHT = 15e6; // browsers limit an element's height, so a longer list scrolls in proportion
const OVERSCAN_ROWS = 6;
const PREVIEW_LENGTH = 160;
const DECISION_MARKS = { accepted: ["✓", "good"], rejected: ["✕", "bad"] };

function renderOutcomeBadge(passed) {
  return passed ? renderBadge("Pass", "good") : renderBadge("Fail", "bad");
}

// A virtual list: only the visible rows are in the document, and their summaries are loaded on demand.
class ItemList {
  #element = getElement("list");
  #rows = getElement("list-rows");
  #summaries = new Map();
  #requestedRowIds = new Set();
  #job = null;
  #entries = [];
  #selectedRowId = null;

  constructor(onSelect) {
    this.#element.addEventListener("scroll", () => this.render());
    new ResizeObserver(() => this.revealSelection()).observe(this.#element);
    // The listener is on the container, because a row can be replaced between pointerdown and click.
    this.#rows.addEventListener("click", (event) => {
      const offset = event.clientY - this.#element.getBoundingClientRect().top + this.#getVirtualTop();
      const entry = this.#entries[Math.floor(offset / ROW_HEIGHT)];
      if (entry) onSelect(entry);
    });
  }

  setEntries(job, entries) {
    [this.#job, this.#entries] = [job, entries];
    this.#rows.style.height = `${Math.min(entries.length * ROW_HEIGHT, MAX_LIST_HEIGHT)}px`;
    this.render();
  }

  setSelection(rowId) {
    this.#selectedRowId = rowId;
    this.revealSelection();
  }

  revealSelection() {
    const top = Math.max(0, this.#entries.findIndex((entry) => entry.rowId === this.#selectedRowId)) * ROW_HEIGHT;
    const height = this.#element.clientHeight;
    const margin = clamp((height - ROW_HEIGHT) / 2, 0, ROW_HEIGHT);
    const virtualTop = clamp(this.#getVirtualTop(), top + ROW_HEIGHT + margin - height, top - margin);
    this.#element.scrollTop = virtualTop / this.#getScale();
    this.render();
  }

  // The present summaries stay visible until they have been reloaded.
  invalidateSummaries() {
    this.#requestedRowIds.clear();
  }

  render() {
    const virtualTop = this.#getVirtualTop();
    const start = Math.max(0, Math.floor(virtualTop / ROW_HEIGHT) - OVERSCAN_ROWS);
    const entries = this.#entries.slice(start, Math.ceil((virtualTop + this.#element.clientHeight) / ROW_HEIGHT) + OVERSCAN_ROWS);
    const offset = this.#element.scrollTop - virtualTop;
    setChildren(this.#rows, entries.map((entry, index) => this.#renderRow(entry, start + index, offset)));
    this.#element.setAttribute("aria-activedescendant", `row-${this.#selectedRowId}`);
    this.#loadSummaries(entries.map((entry) => entry.rowId).filter((rowId) => !this.#requestedRowIds.has(rowId)));
  }

  async #loadSummaries(rowIds) {
    if (rowIds.length === 0) return;
    for (const rowId of rowIds) this.#requestedRowIds.add(rowId);
    for (const summary of await source.getSummaries(this.#job, rowIds)) this.#summaries.set(summary.rowId, summary);
    this.render();
  }

  #getScale() {
    const [fullHeight, height] = [this.#entries.length * ROW_HEIGHT, this.#element.clientHeight];
    return fullHeight > MAX_LIST_HEIGHT ? (fullHeight - height) / (MAX_LIST_HEIGHT - height) : 1;
  }

  #getVirtualTop() {
    return this.#element.scrollTop * this.#getScale();
  }

  #renderRow(entry, index, offset) {
    const summary = this.#summaries.get(entry.rowId);
    const [status, score] = [getStatus(entry), getScore(entry)];
    const [mark, markTone] = DECISION_MARKS[entry.decision] ?? [];
    const showsScore = score !== null && !isCheckJob(this.#job);
    const attributes = {
      id: `row-${entry.rowId}`,
      class: `row ${entry.decision ?? ""}`,
      role: "option",
      style: `top:${index * ROW_HEIGHT + offset}px;height:${ROW_HEIGHT}px`,
      "aria-selected": String(entry.rowId === this.#selectedRowId),
      "aria-posinset": index + 1,
      "aria-setsize": this.#entries.length,
    };
    const thumbnailUrl = getImageUrl({ [IMAGE_KEY]: summary?.thumbnail });
    return html("div", attributes,
      thumbnailUrl && html("img", { src: thumbnailUrl, alt: "", decoding: "sync" }),
      html("div", { class: "row-text" },
        html("div", { class: "row-heading" },
          html("span", { class: "name" }, html("bdi", {}, summary?.id)),
          mark && html("span", { class: markTone, role: "img", "aria-label": entry.decision }, mark),
          entry.passed !== undefined && renderOutcomeBadge(entry.passed),
          (showsScore || entry.passed === undefined) &&
            renderBadge(showsScore ? formatScore(score) : getStatusLabel(status, this.#job), STATUSES[status].tone)),
        html("div", { class: "preview muted", dir: "auto" }, summary?.text.slice(0, PREVIEW_LENGTH))));
  }
}
