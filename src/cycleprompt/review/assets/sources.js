
// The two data sources have one interface. `job` is an element of `run.jobs`.

const readEmbeddedDocument = (name) => JSON.parse(getElement(`data-${name}`).textContent);
const run = readEmbeddedDocument("run");
const toSummary = ([rowId, id, text, thumbnail]) => ({ rowId, id, text, thumbnail });

class EmbeddedSource {
  #summariesByJob = new Map();

  async getIndex(job) {
    return readEmbeddedDocument(`index-${run.jobs.indexOf(job)}`);
  }

  // Without `rowIds`, returns the summary of every item.
  async getSummaries(job, rowIds) {
    if (!this.#summariesByJob.has(job)) {
      const summaries = readEmbeddedDocument(`summaries-${run.jobs.indexOf(job)}`).map(toSummary);
      this.#summariesByJob.set(job, new Map(summaries.map((summary) => [summary.rowId, summary])));
    }
    const summaries = this.#summariesByJob.get(job);
    return rowIds ? rowIds.map((rowId) => summaries.get(rowId)) : [...summaries.values()];
  }

  async findRowId(job, id) {
    return (await this.getSummaries(job)).find((summary) => summary.id === id)?.rowId ?? null;
  }

  async getItem(rowId) {
    return readEmbeddedDocument(`item-${rowId}`);
  }

  async getOverview() {
    return readEmbeddedDocument("overview");
  }
}

// `item` is the present state of an item whose edit was refused.
class RequestError extends Error {
  constructor(message, item) {
    super(message);
    this.item = item;
  }
}

class ServerSource {
  editCount = 0; // the edits that this tab has saved

  getIndex(job) {
    return this.#request("index", { job: job.name });
  }

  async getSummaries(job, rowIds) {
    return (await this.#request("summaries", { job: job.name, ...(rowIds && { rows: rowIds.join() }) })).map(toSummary);
  }

  findRowId(job, id) {
    return this.#request("row", { job: job.name, id });
  }

  getItem(rowId) {
    return this.#request(`items/${rowId}`);
  }

  getOverview() {
    return this.#request("overview");
  }

  getRun() {
    return this.#request("run");
  }

  async saveEdit(item, edit) {
    const expected = { revision: item.revision, expected_output: typeof item.output === "string" ? item.output : null };
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ ...expected, ...edit }) };
    const savedItem = await this.#request(`items/${item.row_id}`, {}, options);
    this.editCount++;
    return savedItem;
  }

  async #request(path, query = {}, options = {}) {
    let response;
    try {
      response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options);
    } catch {
      throw new RequestError("The review server does not respond. Start it again and open the address that it prints.");
    }
    const body = await response.json().catch(() => ({}));
    if (!response.ok) throw new RequestError(body?.error ?? `The server returned status ${response.status}.`, body?.item);
    return body;
  }
}

const source = run.is_served ? new ServerSource() : new EmbeddedSource();
