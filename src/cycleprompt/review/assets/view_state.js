
// The URL's fragment is the only copy of the view's state, so reload, Back and links restore it.

const FILTER_NAMES = ["search", "status", "decision", "outcome", "min", "max"];
const STATE_NAMES = ["page", "job", ...FILTER_NAMES, "order", "item"];

function readViewState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(STATE_NAMES.map((name) => [name, parameters.get(name) ?? ""]));
}

// `replace` is for changes that come in bursts, such as typing, which would fill the history.
function writeViewState(changes, { replace = false } = {}) {
  const values = Object.entries({ ...readViewState(), ...changes }).filter(([, value]) => value !== "");
  const fragment = `#${new URLSearchParams(values)}`;
  if (fragment === (location.hash || "#")) return;
  if (replace) history.replaceState(null, "", fragment);
  else history.pushState(null, "", fragment);
}

function findJob(name) {
  return run.jobs.find((job) => job.name === name) ?? run.jobs.find((job) => job.name === "cycle") ?? run.jobs[0];
}

const isCheckJob = (job) => job.pipeline === "check";
const isCodeJob = (job) => job.pipeline === "code" || isCheckJob(job);
const isReviewable = (job) => Boolean(run.is_served) && !run.is_evaluation && !isCheckJob(job);
