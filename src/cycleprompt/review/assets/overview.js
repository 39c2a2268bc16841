
// Evaluations in format 1 stored no notes.
const PUBLISHED_NOTE = "Published figures are the paper's, on GPT-4 and its own sample.";

const renderCard = (title, className, ...content) => html("section", { class: `card ${className}` }, html("h2", {}, title), content);

function renderStopsCard(stopCounts) {
  const total = stopCounts.reduce((sum, [, count]) => sum + count, 0);
  const rows = stopCounts.map(([stop, count]) =>
    html("div", { class: "stop" },
      html("span", {}, stop),
      html("span", { class: "meter" }, html("span", { style: `width:${(100 * count) / total}%` })),
      html("span", {}, formatInteger(count))));
  return renderCard(`${formatCount(total, "result")}, by ${run.jobs.every(isCheckJob) ? "outcome" : "stop reason"}`, "", rows);
}

function renderUsageCard(usage) {
  const rows = Object.entries(usage).map(([role, { calls, input_tokens, output_tokens, cost }]) =>
    [role, ...[calls, input_tokens, output_tokens].map(formatInteger), formatCost(cost)]);
  const roles = Object.assign({}, ...run.jobs.map((job) => job.roles));
  return renderCard("Models and cost", "",
    rows.length > 0 ? renderTable(["Role", "Calls", "Tokens in", "Out", "Cost"], rows) : html("p", { class: "muted" }, "No model calls."),
    renderValue(roles, "Models"));
}

function renderScoresCard(scoresByStep, getColorIndex) {
  const series = Object.entries(scoresByStep).map(([name, means]) =>
    ({ name, colorIndex: getColorIndex(name), points: means.map((y, x) => ({ x, y })) }));
  const hasSeveralSteps = series.some(({ points }) => points.length > 1);
  return hasSeveralSteps && renderCard("Mean best score by step", "", renderPlot(series, "step", "Mean of the best score so far"));
}

function renderChanges(changes, kind) {
  const matchingChanges = changes.filter((change) => change.change === kind);
  const renderRow = ({ method, id, question, before, after }) =>
    [method, html("a", { href: `#${new URLSearchParams({ job: method, item: id })}` }, id), question, before, after];
  const details = html("details", {}, html("summary", {}, `${formatInteger(matchingChanges.length)} ${kind}`));
  const renderRows = () => details.append(renderTable(["Method", "Item", "Question", "Once", "After"], matchingChanges.map(renderRow)));
  details.addEventListener("toggle", renderRows, { once: true });
  return details;
}

function renderEvaluationCards({ benchmark, data, rows, cells, changes, notes }, getColorIndex) {
  const series = rows.filter((row) => row.accuracy != null).map(({ method, calls, items, accuracy, interval }) =>
    ({ name: method, colorIndex: getColorIndex(method), points: [{ x: items ? calls / items : 0, y: accuracy, interval }] }));
  notes ??= ["Brackets hold 95% intervals.", rows.some((row) => !isEmpty(row.published)) && PUBLISHED_NOTE];
  return [
    renderCard(`${benchmark} (${data})`, "wide",
      cells.map(([header, ...lines]) => renderTable(header, lines)),
      notes.filter(Boolean).map((note) => html("p", { class: "muted" }, note))),
    renderCard("Fixed and broken, against once", "wide", renderChanges(changes, "fixed"), renderChanges(changes, "broken")),
    series.length > 0 && renderCard("Accuracy against calls", "", renderPlot(series, "calls per item", "Accuracy with its 95% interval")),
  ];
}

function renderOverview({ stop_counts, usage, scores_by_step, drift, evaluation }) {
  const methods = [...new Set([...run.jobs.map((job) => job.name), ...(evaluation?.rows ?? []).map((row) => row.method)])];
  const getColorIndex = (method) => methods.indexOf(method);
  setChildren(getElement("overview"),
    evaluation && renderEvaluationCards(evaluation, getColorIndex),
    renderScoresCard(scores_by_step, getColorIndex),
    renderStopsCard(stop_counts),
    renderUsageCard(usage),
    drift.length > 0 && renderCard("Drift", "", renderDriftPlot(drift)));
}
