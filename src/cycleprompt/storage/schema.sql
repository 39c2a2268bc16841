-- Format 2. docs/format.md describes it.
CREATE TABLE jobs (
    name TEXT PRIMARY KEY, pipeline TEXT NOT NULL, is_scorer INTEGER NOT NULL, settings TEXT NOT NULL,
    roles TEXT NOT NULL, root BLOB, relative_root BLOB, stop_reason TEXT, format_1_digest TEXT,
    sidecar_suffix TEXT, reads_captions INTEGER NOT NULL DEFAULT 0, caption_field TEXT
);
-- The inputs of each job. One that has left the data set keeps its row, so that its edits follow a rename.
CREATE TABLE items (
    row_id INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL, id TEXT NOT NULL, position INTEGER NOT NULL,
    is_present INTEGER NOT NULL, is_listed INTEGER NOT NULL, path BLOB, record TEXT NOT NULL DEFAULT '',
    source_digest TEXT, result_id INTEGER, user_output TEXT, provenance TEXT, decision TEXT,
    revision INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX items_by_position ON items (job, is_present, position);
CREATE INDEX items_by_path ON items (job, path, record);
CREATE INDEX items_by_id ON items (job, id);
CREATE INDEX unlisted_items ON items (job, source_digest) WHERE is_listed = 0;
CREATE INDEX items_by_source ON items (job, source_digest);
-- Results are addressed by content, and items refer to them.
CREATE TABLE results (
    result_id INTEGER PRIMARY KEY, job TEXT NOT NULL, input_digest TEXT NOT NULL, settings_digest TEXT NOT NULL,
    status TEXT NOT NULL, consistent INTEGER, score REAL, result TEXT NOT NULL, steps TEXT NOT NULL
);
CREATE INDEX results_by_input ON results (job, input_digest);
CREATE INDEX results_summary ON results (result_id, status, consistent, score);
-- Each row holds an item's state before one edit.
CREATE TABLE edits (
    edit_id INTEGER PRIMARY KEY, row_id INTEGER NOT NULL, user_output TEXT, provenance TEXT, decision TEXT,
    at REAL NOT NULL
);
CREATE INDEX edits_by_item ON edits (row_id);
CREATE TABLE calls (
    key TEXT, job TEXT NOT NULL, item TEXT NOT NULL, role TEXT NOT NULL, model TEXT NOT NULL,
    prompt_name TEXT NOT NULL, prompt TEXT NOT NULL, images TEXT, response TEXT, error TEXT,
    input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cost REAL, seconds REAL NOT NULL,
    shared_seconds REAL NOT NULL, at REAL NOT NULL
);
CREATE INDEX calls_by_key ON calls (key);
-- Results of sandbox programs and measurements.
CREATE TABLE computations (key TEXT PRIMARY KEY, value TEXT NOT NULL);
-- The contents that the run has written to sidecars or read from them.
CREATE TABLE sidecars (row_id INTEGER, source_digest TEXT, name BLOB NOT NULL, digest TEXT NOT NULL, author TEXT NOT NULL);
CREATE INDEX sidecars_by_item ON sidecars (row_id) WHERE row_id IS NOT NULL;
CREATE INDEX sidecars_by_source ON sidecars (source_digest, digest);
CREATE INDEX sidecars_by_content ON sidecars (digest, name);
-- The captions from which each improved caption was made.
CREATE TABLE rewrites (
    source_digest TEXT NOT NULL, output TEXT NOT NULL, existing_outputs TEXT NOT NULL, PRIMARY KEY (source_digest, output)
);
CREATE TABLE replaced (path BLOB NOT NULL, content BLOB NOT NULL, at REAL NOT NULL);
CREATE TABLE queued_calls (key TEXT PRIMARY KEY, endpoint TEXT NOT NULL, token TEXT, call TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX queued_calls_by_token ON queued_calls (token, endpoint);
CREATE TABLE batches (token TEXT PRIMARY KEY, endpoint TEXT NOT NULL, batch_id TEXT);
CREATE TABLE documents (name TEXT PRIMARY KEY, content TEXT NOT NULL);
