
// The header, the banner and the filter form. They are rendered from the index and the view state.

const DECISION_LABELS = { none: "Not reviewed", accepted: "Accepted", rejected: "Rejected" };
const THEME_KEY = "cycleprompt-theme";

// Lists the options that have items, with their counts. The selected one is always listed.
function renderFilterOptions(name, anyLabel, labels, counts, state) {
  const values = Object.keys(labels).filter((value) => counts[value] || value === state[name]);
  const options = [["", anyLabel], ...values.map((value) => [value, `${labels[value]} (${formatInteger(counts[value] ?? 0)})`])];
  const select = getElement(name);
  if (select.dataset.options === String(options)) return; // replacing the options would close an open menu
  select.dataset.options = String(options);
  setChildren(select, options.map(([value, label]) => html("option", { value }, label)));
}

function renderProgress(decisionCounts, total) {
  const { accepted = 0, rejected = 0 } = decisionCounts;
  const renderSegment = (count, tone) => html("span", { class: tone, style: `width:${(100 * count) / (total || 1)}%` });
  setChildren(getElement("progress"),
    html("span", { class: "muted" }, `${formatInteger(accepted + rejected)} of ${formatInteger(total)} reviewed`),
    html("span", { class: "meter", title: `${accepted} accepted, ${rejected} rejected` }, renderSegment(accepted, "good"), renderSegment(rejected, "bad")));
}

function describeStop(job) {
  if (job.stop_reason) return job.stop_reason;
  return job.limit ? `The run had a limit of ${formatCount(job.limit, "item")}.` : "The run is in progress, or was killed.";
}

function renderUnfinishedBanner(job, unfinishedCount, total) {
  getElement("unfinished").hidden = !unfinishedCount && !job.stop_reason;
  const heading = unfinishedCount ? `${formatInteger(unfinishedCount)} unfinished of ${formatInteger(total)}.` : "The latest command stopped early.";
  setChildren(getElement("unfinished"), html("strong", {}, heading), " ", describeStop(job));
}

function renderControls({ job, entries }, state) {
  const statusCounts = countEntries(entries, getStatus);
  const decisionCounts = countEntries(entries, (entry) => entry.decision ?? "none");
  const outcomeCounts = run.is_evaluation ? countEntries(entries.filter((entry) => entry.passed !== undefined), (entry) => (entry.passed ? "pass" : "fail")) : {};
  const statusLabels = Object.fromEntries(Object.keys(STATUSES).map((status) => [status, getStatusLabel(status, job)]));
  renderFilterOptions("status", "Any status", statusLabels, statusCounts, state);
  renderFilterOptions("decision", "Any decision", DECISION_LABELS, decisionCounts, state);
  renderFilterOptions("outcome", "Pass or fail", { fail: "Fail", pass: "Pass" }, outcomeCounts, state);
  if (getElement("job").length !== run.jobs.length) setChildren(getElement("job"), run.jobs.map(({ name }) => html("option", {}, name)));

  const showsDecisions = isReviewable(job) || Boolean(decisionCounts.accepted || decisionCounts.rejected);
  getElement("job").hidden = run.jobs.length < 2;
  getElement("outcome").hidden = isEmpty(outcomeCounts);
  getElement("decision").hidden = getElement("progress").hidden = !showsDecisions;
  getElement("score-filter").hidden = isCheckJob(job) || !entries.some((entry) => entry.modelScore !== null);
  getElement("clear").hidden = FILTER_NAMES.every((name) => state[name] === "");
  renderProgress(decisionCounts, entries.length);
  renderUnfinishedBanner(job, statusCounts.unfinished, entries.length);
  getElement("run-kind").textContent = `${run.is_evaluation ? "evaluation" : job.pipeline} run`;
}

function setControlValues(state, job) {
  for (const [name, value] of Object.entries({ ...state, job: job.name })) {
    const control = getElement("controls").elements.namedItem(name);
    if (control && control.value !== value) control.value = value;
  }
}

function listenToControls() {
  const form = getElement("controls");
  let lastInputName = null;
  let isPointerInput = false;
  form.addEventListener("pointerdown", () => (isPointerInput = true));
  form.addEventListener("keydown", () => (isPointerInput = false));
  form.addEventListener("focusout", () => (lastInputName = null));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const isSelect = target.matches("select");
    const changes = target.name === "job" ? { job: target.value } : { [target.name]: target.value, item: "" };
    app.navigate(changes, { replace: !isSelect && lastInputName === target.name });
    lastInputName = target.name;
    if (isSelect && isPointerInput) getElement("list").focus();
  });
  listenToHistogram((range, options) => app.navigate({ ...range, item: "" }, options));
  getElement("clear").addEventListener("click", () => app.clearFilters());
  getElement("items-tab").addEventListener("click", () => app.navigate({ page: "items" }));
  getElement("overview-tab").addEventListener("click", () => app.navigate({ page: "overview" }));
  getElement("help-button").addEventListener("click", showHelp);
  getElement("theme").addEventListener("click", toggleTheme);
}

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  sessionStorage.setItem(THEME_KEY, style.colorScheme);
}

function restoreTheme() {
  try {
    document.documentElement.style.colorScheme = sessionStorage.getItem(THEME_KEY) ?? "";
  } catch {
    // A browser may deny storage to a file. The system's theme then applies.
  }
}
