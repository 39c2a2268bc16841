
const MAX_STEP_KEY = 9;

const isQuestionList = (value) => Array.isArray(value) && value[0]?.from_image !== undefined;

function renderQuestions(findings) {
  const faults = findings.filter((finding) => ["missing", "wrong"].includes(finding.status));
  const others = findings.filter((finding) => !faults.includes(finding));
  return [
    faults.length > 0 && renderRecords(faults),
    others.length > 0 && html("details", {}, html("summary", {}, `${formatCount(others.length, "question")} with no fault`), renderRecords(others)),
  ];
}

function renderEvidence(evidence) {
  if (isClaimList(evidence)) return renderClaims(evidence);
  if (isQuestionList(evidence)) return renderQuestions(evidence);
  if (!isRecord(evidence) || getImageUrl(evidence)) return renderField("Evidence", evidence);
  return Object.entries(evidence).map(([name, value]) =>
    (isClaimList(value) || isQuestionList(value) ? renderEvidence(value) : renderField(formatLabel(name), value)));
}

// Returns the first image in a reconstruction, and its other fields.
function splitReconstruction(reconstruction) {
  if (getImageUrl(reconstruction)) return [reconstruction, null];
  const imageName = isRecord(reconstruction) && Object.keys(reconstruction).find((name) => getImageUrl(reconstruction[name]));
  return imageName ? [reconstruction[imageName], { ...reconstruction, [imageName]: null }] : [null, reconstruction];
}

function renderStepBody(item, job, index) {
  const { output, reconstruction, hint, evidence } = item.steps[index];
  const previousOutput = item.steps[index - 1]?.output;
  const [image, otherFields] = splitReconstruction(reconstruction);
  const showsFindings = isClaimList(evidence) || isQuestionList(evidence);
  const hasDiff = typeof output === "string" && typeof previousOutput === "string";
  const outputView = hasDiff ? renderText(renderDiff(previousOutput, output, isCodeJob(job)), isCodeJob(job)) : renderValue(output, "Output", isCodeJob(job));
  const renderSourceField = () => renderSection("Source", renderSource(item, job));
  let comparison;
  if (image) {
    const pair = html("div", { class: "pair" }, renderSourceField(), renderField("Reconstruction", image));
    comparison = [outputView, pair, !isEmpty(otherFields) && html("details", {}, html("summary", {}, "Reconstruction data"), renderValue(otherFields, "Data"))];
  } else if (getImageUrl(output)) {
    comparison = html("div", { class: "pair" }, outputView, html("div", {}, renderSourceField(), renderField("Reconstruction", reconstruction)));
  } else {
    comparison = [outputView, !showsFindings && renderField("Reconstruction", reconstruction)];
  }
  return [comparison, renderEvidence(evidence), !showsFindings && renderField("Hint", hint)];
}

// A pipeline can add a prefix to a step's output, so an edited output is matched by its end.
function findDisplayedStep(item) {
  return item.is_replaced ? item.steps.findIndex(({ output }) => output && item.output.endsWith(output)) : item.chosen;
}

function renderStep(item, job, index) {
  const step = item.steps[index];
  const isChosen = item.status === "ok" && (index === findDisplayedStep(item));
  const canChoose = !isChosen && canEditText(item, job) && typeof step.output === "string";
  const heading = html("h3", {}, `Step ${index}`,
    isChosen && renderBadge("Chosen", "accent"),
    step.consistent && renderBadge("Consistent", "good"),
    step.score !== null && html("span", { class: "muted" }, `score ${formatScore(step.score)}`),
    canChoose && renderButton("Use this step", index <= MAX_STEP_KEY && String(index), () => app.enqueue(() => editor.chooseStep(index))));
  return html("section", { class: isChosen ? "step chosen" : "step" }, heading, renderStepBody(item, job, index));
}

function renderSteps(item, job) {
  // A single step whose output and claims are the item's own would only repeat them.
  const [first, second] = item.steps;
  const isRepetition = !second && first?.output === item.output && isClaimList(item.details.claims) && isClaimList(first.evidence);
  return !isRepetition && item.steps.map((_, index) => renderStep(item, job, index));
}
