
// An entry is the part of an item that filtering and sorting need.

const STATUSES = {
  failed: { label: "Failed", tone: "bad", rank: 1 },
  unscored: { label: "No score", tone: "", rank: 2 },
  inconsistent: { label: "Inconsistent", checkLabel: "Finding", tone: "warning", rank: 3 },
  scored: { label: "No verdict", tone: "", rank: 3 },
  consistent: { label: "Consistent", checkLabel: "No finding", tone: "good", rank: 4 },
  replaced: { label: "Your text", tone: "accent" },
  unfinished: { label: "Unfinished", tone: "", rank: 5 },
};

// The model's verdict does not apply to text that has replaced its output.
const getStatus = (entry) => (entry.isReplaced ? "replaced" : entry.modelStatus);
const getScore = (entry) => (entry.isReplaced ? null : entry.modelScore);
const getStatusLabel = (status, job) => (isCheckJob(job) && STATUSES[status].checkLabel) || STATUSES[status].label;

// Lower is worse. The rank ignores edits, so that an item keeps its position when it is corrected.
function computeRank({ modelStatus, modelScore, passed }, job) {
  let { rank } = STATUSES[modelStatus];
  if (isCheckJob(job) && modelStatus === "inconsistent") rank = 0;
  else if (modelScore === null && (modelStatus === "inconsistent" || modelStatus === "consistent")) rank = STATUSES.unscored.rank + rank / 10;
  return (passed === false ? rank : rank + 10) + clamp(modelScore ?? 0, 0, 1) / 2;
}

// Each key packs a rank and a position, because a typed array sorts many times faster than with a comparator.
function sortWorstFirst(entries, job) {
  const keys = new Float64Array(entries.length);
  entries.forEach((entry, position) => (keys[position] = Math.round(computeRank(entry, job) * 2e6) * entries.length + position));
  keys.sort();
  return entries.map((_, index) => entries[keys[index] % entries.length]);
}

// Case, accents and Unicode normal form do not affect a match.
function foldText(text) {
  const foldRun = (characters) => characters.normalize("NFKD").replace(/(?=\p{M})\p{Diacritic}/gu, "").replaceAll("ß", "ss");
  return text.replace(/[^\0-\x7f]+/g, foldRun).toLowerCase();
}

class EntryIndex {
  #searchTexts = null;

  constructor(job, index) {
    this.job = job;
    this.entries = index.entries.map((fields) => ({
      rowId: fields[0],
      modelStatus: fields[1],
      modelScore: fields[2] === null ? null : fields[2] / 1e6,
      decision: fields[3],
      isReplaced: fields[4] === 1,
      passed: index.passed[fields[0]],
    }));
    this.worstFirst = sortWorstFirst(this.entries, job);
  }

  findEntry(rowId) {
    return this.entries.find((entry) => entry.rowId === rowId);
  }

  // `matches` ignores the score range, for the histogram. `retainedRowIds` pass every filter.
  async selectEntries(state, retainedRowIds) {
    const words = foldText(state.search).split(/\s+/).filter(Boolean);
    const texts = words.length > 0 ? await this.loadSearchTexts() : null;
    const isMatch = (entry) =>
      (!state.status || getStatus(entry) === state.status) &&
      (!state.decision || (entry.decision ?? "none") === state.decision) &&
      (!state.outcome || entry.passed === (state.outcome === "pass")) &&
      (!texts || words.every((word) => texts.get(entry.rowId)?.includes(word)));
    const entries = this.#sortEntries(state.order);
    if (FILTER_NAMES.every((name) => state[name] === "")) return { matches: entries, inScoreRange: entries };
    const matches = entries.filter((entry) => isMatch(entry) || retainedRowIds.has(entry.rowId));
    return { matches, inScoreRange: matches.filter((entry) => isInScoreRange(entry, state) || retainedRowIds.has(entry.rowId)) };
  }

  #sortEntries(order) {
    if (order === "input") return this.entries;
    if (order !== "best") return this.worstFirst;
    const isUnfinished = (entry) => entry.modelStatus === "unfinished";
    return this.worstFirst.filter((entry) => !isUnfinished(entry)).reverse().concat(this.worstFirst.filter(isUnfinished));
  }

  updateEntry(item) {
    const entry = this.findEntry(item.row_id);
    if (entry) Object.assign(entry, { decision: item.decision, isReplaced: item.is_replaced });
    if (typeof item.output === "string") this.#searchTexts?.then((texts) => texts.set(item.row_id, foldText(`${item.id}\n${item.output}`)));
  }

  loadSearchTexts() {
    this.#searchTexts ??= source.getSummaries(this.job).then(
      (summaries) => new Map(summaries.map(({ rowId, id, text }) => [rowId, foldText(`${id}\n${text}`)])),
      (error) => {
        this.#searchTexts = null;
        throw error;
      });
    return this.#searchTexts;
  }
}

function isInScoreRange(entry, { min, max }) {
  if (min === "" && max === "") return true;
  const score = getScore(entry);
  return score !== null && score >= Number(min || 0) && score <= Number(max || 1);
}

function countEntries(entries, getKey) {
  const counts = new Map();
  entries.forEach((entry) => {
    const key = getKey(entry);
    counts.set(key, (counts.get(key) ?? 0) + 1);
  });
  return Object.fromEntries(counts);
}
