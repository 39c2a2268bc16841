
const PROVENANCE_LABELS = { user: "From your file", review: "Edited in review" };

const hasImageSource = (item, job) => Boolean(getImageUrl(item.source)) || (item.source === null && ["caption", "score"].includes(job.pipeline));

function getOriginalUrl(item, job) {
  if (!hasImageSource(item, job)) return null;
  return run.is_served ? item.has_origin && `originals/${item.row_id}` : item.original_url;
}

function renderSource(item, job) {
  if (!hasImageSource(item, job)) return renderValue(item.source, "Source", isCodeJob(job));
  const [url, originalUrl] = [getImageUrl(item.source), getOriginalUrl(item, job)];
  return (url || originalUrl) && renderImage("Source", url, originalUrl);
}

function renderItemHeader(item, job, entry) {
  const status = getStatus(entry);
  const score = getScore(entry) === null || isCheckJob(job) ? "" : ` ${formatScore(getScore(entry))}`;
  return html("header", { class: "item-header" },
    html("div", { class: "item-navigation" },
      renderButton("‹ Items", null, () => app.navigate({ item: "" })),
      html("span", { id: "position", class: "muted" }, app.describePosition()),
      renderButton("↑", null, () => app.moveSelection(-1), { "aria-label": "Previous item" }),
      renderButton("↓", null, () => app.moveSelection(1), { "aria-label": "Next item" })),
    html("div", { class: "item-title" },
      html("h2", {}, item.id),
      item.outcome && renderOutcomeBadge(item.outcome.passed),
      !(item.is_replaced && item.provenance !== "model") && renderBadge(getStatusLabel(status, job) + score, STATUSES[status].tone),
      item.provenance !== "model" && renderBadge(PROVENANCE_LABELS[item.provenance], "accent"),
      item.decision && renderBadge(formatLabel(item.decision), DECISION_MARKS[item.decision][1])),
    isReviewable(job) && renderActions(item, job));
}

function renderOutput(item, job) {
  const claims = isClaimList(item.details.claims) ? item.details.claims : [];
  const isText = typeof item.output === "string";
  const content = isText ? renderText(markUnsupportedClaims(item.output, claims), isCodeJob(job)) : renderValue(item.output, "Output");
  const ondblclick = () => editor.open();
  return [
    html("div", { id: "output", class: item.decision, ondblclick }, content),
    claims.length > 0 && renderClaims(claims, true),
  ];
}

function renderNotices(item) {
  return [
    item.error && html("p", { class: "notice bad" }, item.error),
    item.note && html("p", { class: "notice warning" }, item.note),
    !item.is_finished && html("p", { class: "notice" }, "The run has not finished this item."),
  ];
}

function renderCheckResult(item) {
  const { first_line, finding, difference, refuted } = item.details;
  const findingView = item.consistent === false && renderValue(finding ?? difference, "Finding");
  const code = item.output ?? item.source;
  return [
    renderNotices(item),
    findingView && html("div", { class: "notice warning finding" }, renderSection("Finding", findingView)),
    // Format 1 stored reformatted code without its position, so it has no line numbers.
    first_line && typeof code === "string" ? renderNumberedCode(code, first_line) : renderValue(code, "Source", true),
    renderField("Findings that execution refuted", refuted),
    renderField("What the code does, according to the model", item.steps[item.chosen]?.reconstruction),
  ];
}

function renderResult(item, job) {
  const sourceView = renderSource(item, job);
  const isImage = hasImageSource(item, job);
  const outputView = [renderNotices(item), renderOutput(item, job)];
  return html("div", { class: isImage && sourceView ? "pair primary with-image" : "pair primary" },
    sourceView && (isImage ? sourceView : renderSection("Source", sourceView)),
    html("div", {}, isImage ? outputView : renderSection("Output", outputView), renderField("Test result", item.outcome?.checks)));
}

function renderFacts({ stop, cycles, usage }, job) {
  const facts = [!isCheckJob(job) && `Stop reason: ${stop}`, !isCheckJob(job) && formatCount(cycles, "cycle"), formatCount(usage.calls, "call")];
  return stop && html("p", { class: "facts muted" }, [...facts, `cost ${formatCost(usage.cost)}`].filter(Boolean).join(" · "));
}

function renderPipelineResult(item, job) {
  const { claims, drift, ...otherDetails } = item.details;
  return [
    renderResult(item, job),
    !isClaimList(claims) && renderField("Claims", claims),
    !isEmpty(drift) && renderSection("Drift", renderDriftPlot(drift)),
    Object.entries(otherDetails).map(([name, value]) => renderField(formatLabel(name), value)),
    renderSteps(item, job),
  ];
}

function renderItem(item, job, entry) {
  const content = isCheckJob(job) ? renderCheckResult(item) : renderPipelineResult(item, job);
  setChildren(getElement("item"), renderItemHeader(item, job, entry), html("div", { class: "item-body" }, content, renderFacts(item, job)));
}

function renderEmptyItem(text) {
  setChildren(getElement("item"), html("p", { class: "empty muted" }, text, " ", renderButton("Show all", null, () => app.clearFilters(), { class: "link" })));
}
