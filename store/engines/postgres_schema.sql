-- What PostgreSQL needs beside the migrations. It runs after them, so it must be idempotent.

-- DuckDB scans columns instead of using these.
CREATE INDEX IF NOT EXISTS attempts_user ON attempts (user_id, seq);
CREATE INDEX IF NOT EXISTS attempts_received ON attempts (received_at);
CREATE INDEX IF NOT EXISTS decisions_user ON decisions (user_id, seq);
CREATE INDEX IF NOT EXISTS decisions_decided ON decisions (decided_at);
CREATE INDEX IF NOT EXISTS profile_log_user ON profile_log (user_id, seq);
CREATE INDEX IF NOT EXISTS profile_log_attempt ON profile_log (attempt_seq);
CREATE INDEX IF NOT EXISTS credentials_user ON credentials (user_id);
CREATE INDEX IF NOT EXISTS secret_timings_credential ON secret_timings (credential_seq);
CREATE INDEX IF NOT EXISTS audit_kind ON audit (kind, seq);
CREATE INDEX IF NOT EXISTS audit_subject ON audit (subject_id, seq);
CREATE INDEX IF NOT EXISTS cases_seq ON cases (seq);
CREATE INDEX IF NOT EXISTS cases_last ON cases (last_at);
CREATE INDEX IF NOT EXISTS case_attempts_seq ON case_attempts (seq);
CREATE INDEX IF NOT EXISTS case_attempts_case ON case_attempts (case_seq);
CREATE INDEX IF NOT EXISTS case_changes_seq ON case_changes (seq);
CREATE INDEX IF NOT EXISTS reviews_case ON reviews (case_seq, seq);

-- The tables of store/cluster.py. A snapshot holds none of them.

-- One row for each recent unit of work other than a login batch.
CREATE TABLE IF NOT EXISTS cluster_commits (
    revision BIGINT PRIMARY KEY,
    alters_config BOOLEAN NOT NULL,
    user_ids VARCHAR[] NOT NULL
);

CREATE TABLE IF NOT EXISTS cluster_model_files (
    model_id VARCHAR,
    name VARCHAR,
    content BYTEA NOT NULL,
    PRIMARY KEY (model_id, name)
);

-- A restore leaves it alone.
CREATE TABLE IF NOT EXISTS cluster_ledger (entry VARCHAR PRIMARY KEY);

CREATE TABLE IF NOT EXISTS cluster_servers (application_name VARCHAR PRIMARY KEY);

-- Unlogged, so that no key reaches the write-ahead log or a replica.
CREATE UNLOGGED TABLE IF NOT EXISTS cluster_rate_limits (
    key_digest BIGINT NOT NULL,
    requested_at TIMESTAMPTZ NOT NULL
);
