-- Format 2.

-- When consent was withdrawn, and when enrolment was blocked after entries unlike the profile.
ALTER TABLE users ADD COLUMN withdrawn_at TIMESTAMPTZ;
ALTER TABLE users ADD COLUMN enrolment_blocked_at TIMESTAMPTZ;

-- Feeds: a label and CA certificates for each, and the `changes` topic. Cursors from format 1 read
-- the audit trail from its end at this migration.
ALTER TABLE destinations ADD COLUMN label VARCHAR;
ALTER TABLE destinations ADD COLUMN ca_pem VARCHAR;
UPDATE destinations SET topics = array_append(topics, 'changes') WHERE 'alerts' = ANY(topics);
ALTER TABLE feed_eras ADD COLUMN audit_seq BIGINT;
UPDATE feed_eras SET audit_seq = (SELECT coalesce(max(seq), 0) FROM audit);

-- Both are NULL for unscored attempts, and for decisions made under version 1 of the rules.
ALTER TABLE decisions ADD COLUMN rules_version INTEGER;
ALTER TABLE decisions ADD COLUMN from_trusted_device BOOLEAN;

-- The version of the pretrained weights that scored an attempt, or NULL if a trained model did.
ALTER TABLE decisions ADD COLUMN comparator_version INTEGER;

-- Users' own passwords. `credential_seq` is NULL for the fixed password.
ALTER TABLE attempts ADD COLUMN secret_digest BLOB;
ALTER TABLE decisions ADD COLUMN credential_seq BIGINT;
CREATE TABLE credentials (
    seq BIGINT NOT NULL,
    user_id VARCHAR NOT NULL,
    label_digest UUID NOT NULL,
    application_digest UUID NOT NULL,
    state VARCHAR NOT NULL,
    changed_at TIMESTAMPTZ NOT NULL
);
CREATE TABLE secret_timings (
    seq BIGINT PRIMARY KEY,
    user_id VARCHAR NOT NULL,
    credential_seq BIGINT NOT NULL,
    salt BLOB NOT NULL,
    timings BLOB NOT NULL
);

-- Logins that passed another factor. `seq` is the login's.
CREATE TABLE confirmations (
    seq BIGINT PRIMARY KEY,
    effect VARCHAR NOT NULL,
    remaining INTEGER NOT NULL,
    enrolment_seq BIGINT
);

-- Each application's policy. `id` is the normalised name.
CREATE TABLE policies (
    id VARCHAR PRIMARY KEY,
    application VARCHAR NOT NULL,
    mode VARCHAR NOT NULL,
    rules_json VARCHAR NOT NULL,
    origins VARCHAR[] NOT NULL,
    pass_minutes INTEGER NOT NULL,
    proxy_step_up BOOLEAN NOT NULL
);

-- Hosted challenges that a client started. The last three columns are NULL until one is completed.
CREATE TABLE challenges (
    id VARCHAR PRIMARY KEY,
    secret_digest VARCHAR NOT NULL,
    actor_id VARCHAR NOT NULL,
    user_id VARCHAR NOT NULL,
    application VARCHAR,
    expires_at TIMESTAMPTZ NOT NULL,
    attempt_ids VARCHAR[] NOT NULL,
    verdict VARCHAR,
    reasons VARCHAR[],
    action VARCHAR
);

-- Single sign-on and SMTP. `sso_subject` is a digest of the issuer and subject, or NULL for a local
-- account.
CREATE TABLE integrations (
    id VARCHAR PRIMARY KEY,
    config_json VARCHAR NOT NULL
);
ALTER TABLE accounts ADD COLUMN sso_subject VARCHAR;

CREATE TABLE directory_entries (
    id VARCHAR PRIMARY KEY,
    user_id VARCHAR NOT NULL,
    modified_at TIMESTAMPTZ NOT NULL,
    external_id VARCHAR,
    emails_json VARCHAR,
    is_active BOOLEAN,
    is_deleted BOOLEAN NOT NULL,
    left_at TIMESTAMPTZ,
    mailed_at TIMESTAMPTZ,
    reminder_count INTEGER NOT NULL
);

-- Feeds: the lowest OCSF severity to send, and secret request headers as a JSON object.
ALTER TABLE destinations ADD COLUMN min_severity INTEGER;
ALTER TABLE destinations ADD COLUMN headers_json VARCHAR;
