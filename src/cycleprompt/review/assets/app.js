
const POLL_INTERVAL_MS = 2000;

// Applies the view state to the page. Commands run one at a time, so that fast keys act on the intended item.
class App {
  job = null;
  page = "items";
  item = null;
  #index = null;
  #shownEntries = [];
  #appliedFilters = null;
  #dataVersion = { data_version: run.data_version, edit_count: run.edit_count };
  #queue = Promise.resolve();
  #pendingCount = 0;
  #list = new ItemList((entry) => this.enqueue(() => this.selectRow(entry.rowId, { replace: false })));

  start() {
    document.title = `${run.name} · cycleprompt`;
    getElement("run-name").textContent = run.name;
    restoreTheme();
    listenToControls();
    document.addEventListener("keydown", handleKey);
    addEventListener("popstate", () => this.enqueue(() => this.#applyState()));
    addEventListener("beforeunload", (event) => editor.hasDrafts && event.preventDefault());
    addEventListener("unhandledrejection", (event) => this.#reportError(event.reason, event));
    this.enqueue(() => this.#applyState());
    if (run.is_served) setTimeout(() => this.#poll(), POLL_INTERVAL_MS);
  }

  get isBusy() {
    return this.#pendingCount > 0;
  }

  // An idle page runs `command` at once.
  enqueue(command) {
    const execute = async () => {
      try {
        await command();
      } catch (error) {
        this.#reportError(error);
      } finally {
        document.body.setAttribute("aria-busy", String(--this.#pendingCount > 0));
      }
    };
    document.body.setAttribute("aria-busy", "true");
    this.#queue = this.#pendingCount++ === 0 ? execute() : this.#queue.then(execute);
    return this.#queue;
  }

  navigate(changes, options) {
    writeViewState(changes, options);
    this.#showPage(readViewState());
    return this.enqueue(() => this.#applyState());
  }

  clearFilters() {
    return this.navigate(Object.fromEntries(FILTER_NAMES.map((name) => [name, ""])));
  }

  togglePage() {
    writeViewState({ page: this.page === "items" ? "overview" : "items" });
    return this.#applyState();
  }

  describePosition() {
    const position = this.#findPosition();
    return position < 0 ? "" : `${formatInteger(position + 1)} of ${formatInteger(this.#shownEntries.length)}`;
  }

  async moveSelection(offset) {
    if (this.page !== "items") return this.togglePage();
    const entry = this.#shownEntries[clamp(this.#findPosition() + offset, 0, this.#shownEntries.length - 1)];
    if (entry && entry.rowId !== this.item?.row_id) await this.selectRow(entry.rowId);
  }

  async selectNextUnreviewed() {
    const position = this.#findPosition();
    const isUnreviewed = (entry) => !entry.decision && entry.modelStatus !== "unfinished";
    const entry = this.#shownEntries.find((candidate, index) => index > position && isUnreviewed(candidate)) ?? this.#shownEntries.find(isUnreviewed);
    if (entry) await this.selectRow(entry.rowId);
    else showMessage("Every item in this list is reviewed.");
  }

  // Moving by key replaces the history entry, unless it is the first selection since the filters changed.
  async selectRow(rowId, { replace = readViewState().item !== "" } = {}) {
    await this.#showItem(rowId);
    writeViewState({ item: this.item.id }, { replace });
    document.body.classList.add("shows-item");
  }

  // An edited item stays in the list until the filters change, even if it no longer matches them.
  updateItem(item) {
    this.#index.updateEntry(item);
    this.#list.invalidateSummaries();
    this.#list.render();
    renderControls(this.#index, readViewState());
    setControlValues(readViewState(), this.job);
    if (item.row_id !== this.item?.row_id) return;
    this.item = item;
    this.renderSelection();
  }

  renderSelection() {
    const hadFocus = getElement("item").contains(document.activeElement);
    renderItem(this.item, this.job, this.#index.findEntry(this.item.row_id));
    if (hadFocus) getElement("item").focus();
    editor.restoreDraft();
  }

  #findPosition() {
    return this.#shownEntries.findIndex((entry) => entry.rowId === this.item?.row_id);
  }

  async #showItem(rowId) {
    this.item = await source.getItem(rowId);
    this.#index.updateEntry(this.item);
    this.#list.setSelection(rowId);
    this.renderSelection();
    getElement("item").scrollTop = 0;
    this.#preloadNextImage();
  }

  #preloadNextImage() {
    const entry = this.#shownEntries[this.#findPosition() + 1];
    if (entry && run.is_served && getOriginalUrl(this.item, this.job)) html("img", { src: `originals/${entry.rowId}`, fetchpriority: "low" });
  }

  async #applyState() {
    const state = readViewState();
    const job = findJob(state.job);
    if (!job) return renderEmptyItem("The run has no items yet.");
    this.#showPage(state);
    if (job !== this.job) {
      this.#index = new EntryIndex(job, await source.getIndex(job));
      this.job = job;
      renderKeyHints();
    }
    const filters = JSON.stringify([job.name, state.order, ...FILTER_NAMES.map((name) => state[name])]);
    const hasNewFilters = filters !== this.#appliedFilters;
    if (hasNewFilters) await this.#applyFilters(state);
    this.#appliedFilters = filters;
    // On a narrow screen, returning to the list must not scroll it to the top.
    const keepsSelection = !hasNewFilters && this.item && getElement("item").offsetParent === null;
    const linkedRowId = state.item ? await source.findRowId(job, state.item) : null;
    const rowId = linkedRowId ?? (keepsSelection ? this.item.row_id : this.#shownEntries[0]?.rowId);
    if (rowId !== undefined) await this.#showItem(rowId);
    else this.#clearSelection();
    if (document.activeElement === document.body) getElement("list").focus();
    if (state.item && linkedRowId === null) showMessage(`The run has no item named ${state.item}.`, "bad");
    if (this.page === "overview") source.getOverview().then(renderOverview); // slow for a large run, so not awaited
  }

  #clearSelection() {
    this.item = null;
    this.#list.setSelection(null);
    renderEmptyItem("No item matches.");
  }

  #showPage(state) {
    const opensOverview = run.is_evaluation && STATE_NAMES.every((name) => state[name] === "");
    this.page = state.page === "overview" || opensOverview ? "overview" : "items";
    for (const [page, elementId] of [["items", "items-page"], ["overview", "overview"]]) {
      getElement(elementId).hidden = page !== this.page;
      getElement(`${page}-tab`).setAttribute("aria-current", String(page === this.page));
    }
    if (this.page === "overview") getElement("overview").focus();
    document.body.classList.toggle("shows-item", state.item !== "");
  }

  // The items in `retainedRowIds` stay in the list whether or not they match.
  async #applyFilters(state, retainedRowIds = new Set()) {
    if (state.search) getElement("count").textContent = "Searching…";
    const { matches, inScoreRange } = await this.#index.selectEntries(state, retainedRowIds);
    this.#shownEntries = inScoreRange;
    renderControls(this.#index, readViewState());
    setControlValues(readViewState(), this.job);
    renderHistogram(matches, state);
    const [count, total] = [inScoreRange.length, this.#index.entries.length];
    getElement("count").textContent = count === total ? formatCount(total, "item") : `${formatInteger(count)} of ${formatCount(total, "item")}`;
    this.#list.setEntries(this.job, inScoreRange);
  }

  async #poll() {
    const start = performance.now();
    try {
      if (!document.hidden) await this.#loadChanges();
      getElement("connection").hidden = true;
    } catch (error) {
      Object.assign(getElement("connection"), { hidden: false, textContent: error.message });
    }
    // Reloading a large run is slow, so the interval grows with it.
    setTimeout(() => this.#poll(), POLL_INTERVAL_MS + 10 * (performance.now() - start));
  }

  // Loads what a run or another tab has changed. An open editor is left alone: saving it detects a conflict.
  async #loadChanges() {
    const { data_version, edit_count, jobs } = await source.getRun();
    const { job } = this;
    if (!job) return jobs.length > 0 && location.reload();
    const hasChanges = data_version !== this.#dataVersion.data_version || edit_count !== this.#dataVersion.edit_count + source.editCount;
    if (!hasChanges) return;
    const ownEditCount = source.editCount;
    const index = new EntryIndex(job, await source.getIndex(job));
    if (readViewState().search) await index.loadSearchTexts();
    await this.enqueue(async () => {
      if (job !== this.job || ownEditCount !== source.editCount) return; // `index` is stale, so the next poll tries again
      this.#dataVersion = { data_version, edit_count: edit_count - ownEditCount };
      this.#index = index;
      Object.assign(job, jobs.find(({ name }) => name === job.name));
      this.#list.invalidateSummaries();
      await this.#applyFilters(readViewState(), new Set([this.item?.row_id]));
      await this.#reloadSelection();
    });
  }

  async #reloadSelection() {
    if (editor.isOpen) return;
    if (!this.item || !this.#index.findEntry(this.item.row_id)) return this.#applyState();
    const item = await source.getItem(this.item.row_id);
    if (!editor.isOpen && JSON.stringify(item) !== JSON.stringify(this.item)) this.updateItem(item);
  }

  #reportError(error, event = null) {
    showMessage(error.message, "bad");
    if (error instanceof RequestError) event?.preventDefault();
    else if (!event) reportError(error);
  }
}

const app = new App();
app.start();
