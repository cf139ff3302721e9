-- A released migration never changes: databases hold its checksum. Times are milliseconds since 1970.

CREATE TABLE motes_jobs (
    id TEXT NOT NULL PRIMARY KEY,
    status TEXT NOT NULL,
    task TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    finished_at BIGINT,
    attempts BIGINT NOT NULL DEFAULT 0,
    progress TEXT,
    error TEXT,
    parts BIGINT NOT NULL,
    parts_done BIGINT NOT NULL DEFAULT 0,
    run_millis BIGINT NOT NULL DEFAULT 0,
    max_run_millis BIGINT NOT NULL,
    max_memory_bytes BIGINT NOT NULL,
    idempotency_key TEXT,
    digest BLOB
) WITHOUT ROWID;

CREATE INDEX motes_jobs_by_status ON motes_jobs (status, id);
CREATE INDEX motes_jobs_by_end ON motes_jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE UNIQUE INDEX motes_jobs_by_key ON motes_jobs (idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE motes_items (
    job TEXT NOT NULL REFERENCES motes_jobs (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    chunk BIGINT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (job, name, chunk)
);
