"""Table definitions. A change needs a migration, and a test checks that the two agree."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)


class UtcDateTime(TypeDecorator[datetime]):
    """A timestamp stored in UTC. SQLite stores no time zone, so it is restored on read."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


# Ids must sort by their bytes, whatever the locale of a PostgreSQL database.
Id = Text().with_variant(Text(collation="C"), "postgresql")
Json = JSON(none_as_null=True)
metadata = MetaData()


def _create_partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where)
    )


# One row. The secret keys every hash, so that none can be looked up in a table made elsewhere.
installation = Table(
    "installation",
    metadata,
    Column("secret", LargeBinary, primary_key=True),
    Column("checked_at", UtcDateTime),
    # Rises with every change to keys or to what is live, so that replicas know to reload.
    Column("revision", Integer, nullable=False, server_default="0"),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("hash", LargeBinary, nullable=False),
    # The first of the keys that have replaced one another; its own id if it replaces none.
    Column("family", Text, nullable=False),
    Column("from_environment", Boolean, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("revoked_at", UtcDateTime),
    # In the next three, null means unlimited.
    Column("models", Json),
    Column("expires_at", UtcDateTime),
    Column("rate_limit", Double),
    # Set if the row is a single sign-on user, who has no token: the issuer and the `sub` claim.
    Column("subject", Text),
    Column("last_used_at", UtcDateTime),
)

console_sessions = Table(
    "console_sessions",
    metadata,
    Column("token_hash", LargeBinary, primary_key=True),
    Column("key_id", Text, ForeignKey("keys.id"), nullable=False),
    Column("expires_at", UtcDateTime, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("name", Text, primary_key=True),
    Column("live_version", Integer),
    Column("policy", Integer),
    # The version whose spec and book a bare retraining uses; null means the latest.
    Column("retrain_from", Integer),
    # Every column name that one of its books had.
    Column("book_columns", Json, nullable=False),
)

books = Table(
    "books",
    metadata,
    Column("id", Id, primary_key=True),
    Column("model", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("deleted_at", UtcDateTime),
)

book_chunks = Table(
    "book_chunks",
    metadata,
    Column("book", Text, ForeignKey("books.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("rows", Integer, nullable=False),
    Column("reference_hashes", LargeBinary, nullable=False),
    Column("cells", LargeBinary, nullable=False),
)

# Rows of versions and policies are never changed. A null key means the service itself.
versions = Table(
    "versions",
    metadata,
    Column("model", Text, ForeignKey("models.name"), primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("author_key", Text, ForeignKey("keys.id")),
    # Null for an imported version.
    Column("book", Text, ForeignKey("books.id")),
    # `fitted` is the ModelArtifact, and `summary` its readable form. Both can be megabytes.
    Column("report", Json, nullable=False),
    Column("fitted", Json, nullable=False),
    Column("summary", Json, nullable=False),
)

policies = Table(
    "policies",
    metadata,
    Column("model", Text, ForeignKey("models.name"), primary_key=True),
    Column("policy", Integer, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("author_key", Text, ForeignKey("keys.id")),
    Column("terms", Json, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("model", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("author_key", Text, ForeignKey("keys.id"), nullable=False),
    Column("state", Text, nullable=False),
    Column("progress", Double, nullable=False),
    Column("stage", Text, nullable=False),
    # Updated by the server that runs the job. A stale value means that the server has died.
    Column("heartbeat_at", UtcDateTime),
    Column("finished_at", UtcDateTime),
    Column("version", Integer),
    Column("error", Json),
    Column("kind", Text, nullable=False, server_default="training"),
    # A fencing token. It rises at each takeover, so that the previous server's updates fail.
    Column("lease", Integer, nullable=False, server_default="0"),
    Column("resume_count", Integer, nullable=False, server_default="0"),
)

batch_jobs = Table(
    "batch_jobs",
    metadata,
    Column("job_id", Id, ForeignKey("jobs.id"), primary_key=True),
    Column("version", Integer, nullable=False),
    Column("policy", Integer, nullable=False),
    Column("threshold", Double, nullable=False),
    Column("language", Text, nullable=False),
    Column("record", Boolean, nullable=False),
    # Null if the upload is a JSON array.
    Column("file_options", Json),
    Column("counts_label_rows", Boolean, nullable=False),
    Column("is_uploaded", Boolean, nullable=False),
    Column("is_expired", Boolean, nullable=False),
    Column("row_count", Integer),
    Column("scored_row_count", Integer, nullable=False),
    # Expiry nulls the rest. `repeat_hash` finds the job for a repeated request, and the other two
    # are those of its decisions.
    Column("warnings", Json),
    Column("repeat_hash", LargeBinary),
    Column("request_hash", LargeBinary),
    Column("payload_hash", LargeBinary),
    Index("batch_jobs_by_repeat_hash", "repeat_hash"),
)

# In both tables, `padding` moves the later columns into SQLite's overflow pages, which are never
# copied and are overwritten when freed.
batch_upload_chunks = Table(
    "batch_upload_chunks",
    metadata,
    Column("job_id", Id, ForeignKey("jobs.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("padding", LargeBinary, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

batch_result_chunks = Table(
    "batch_result_chunks",
    metadata,
    Column("job_id", Id, ForeignKey("jobs.id"), primary_key=True),
    # The number of the chunk's first row, from 1.
    Column("position", Integer, primary_key=True),
    Column("padding", LargeBinary, nullable=False),
    Column("reference_hashes", LargeBinary, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# Idempotency keys of training and API key creation. A decision's key is in its own row.
idempotent_requests = Table(
    "idempotent_requests",
    metadata,
    Column("request_hash", LargeBinary, primary_key=True),
    Column("payload_hash", LargeBinary, nullable=False),
    # A value of jobs.id or keys.id.
    Column("resource_id", Text, nullable=False),
    # The HTTP status to replay if the job failed.
    Column("error_status", Integer),
)

# Rows are only appended, and only ever shrink (by erasure). SQLite therefore never moves one
# between pages, which could leave a copy behind that an erasure would miss.
decisions = Table(
    "decisions",
    metadata,
    # Begins with the time, so its order serves for paging and for periods.
    Column("id", Id, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("caller_key", Text, ForeignKey("keys.id"), nullable=False),
    Column("model", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("policy", Integer, nullable=False),
    Column("language", Text, nullable=False),
    Column("decision", Text, nullable=False),
    Column("probability", Double, nullable=False),
    Column("threshold", Double, nullable=False),
    Column("points", Integer, nullable=False),
    Column("reasons", Json, nullable=False),
    Column("warnings", Json, nullable=False),
    # Erasure nulls the next six.
    Column("applicant", Json),
    Column("reference", Text),
    Column("reference_hash", LargeBinary),
    Column("payload_hash", LargeBinary),
    # The hash of the idempotency key, or else a batch's random id, and the row in its request.
    Column("request_hash", LargeBinary),
    Column("request_row", Integer),
    Column("seal", LargeBinary, nullable=False),
    # The value of `scoring.engine.EXPLANATION_REVISION` when the decision was made.
    Column("explanation_revision", Integer, nullable=False, server_default="1"),
    Column("grade", Text),
    # Erasure nulls both, because their amounts come from the applicant's values.
    Column("offer", Json),
    Column("counter_offer", Json),
    Column("class_probabilities", Json),
    Column("predicted_class", Text),
    # The caller's labels, such as the branch. Erasure nulls it.
    Column("metadata", Json),
    ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.version"]),
    ForeignKeyConstraint(["model", "policy"], ["policies.model", "policies.policy"]),
    Index("decisions_by_model", "model", "id"),
    Index("decisions_by_caller", "caller_key", "id"),
    Index("decisions_by_decision", "decision", "id"),
    _create_partial_index(
        "decisions_by_reference", "reference_hash", where="reference_hash IS NOT NULL"
    ),
    _create_partial_index(
        "decisions_by_request",
        "request_hash",
        "request_row",
        where="request_hash IS NOT NULL",
        unique=True,
    ),
)

# One row per item of a decision's metadata. `store/metadata_index.py` describes it.
metadata_index = Table(
    "metadata_index",
    metadata,
    Column("item_hash", Integer, primary_key=True),
    Column("decision_id", Id, primary_key=True),
    sqlite_with_rowid=False,
)

# One row per recorded batch. `store/batch_secrets.py` says why it is apart from the decisions.
batch_secrets = Table(
    "batch_secrets",
    metadata,
    Column("request_hash", LargeBinary, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    # Whether the row is deleted once it is older than the window for repeats.
    Column("is_temporary", Boolean, nullable=False),
    # Without an idempotency key: what a repeat is found by. With one: the salt of `payload_hash`.
    Column("content_hash", LargeBinary),
    Column("salt", LargeBinary),
    Index("batch_secrets_by_content", "content_hash"),
    Index("batch_secrets_by_age", "is_temporary", "created_at"),
)

# Tombstones. They hold no decision id and no value of an applicant.
erased_batch_rows = Table(
    "erased_batch_rows",
    metadata,
    Column("request_hash", LargeBinary, primary_key=True),
    Column("request_row", Integer, primary_key=True),
)

reviews = Table(
    "reviews",
    metadata,
    Column("decision_id", Id, ForeignKey("decisions.id"), primary_key=True),
    # Part of the primary key, so two reviewers cannot both rule first.
    Column("number", Integer, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("reviewer_key", Text, ForeignKey("keys.id"), nullable=False),
    Column("decision", Text, nullable=False),
    Column("reasons", Json, nullable=False),
    Column("note", Text),
    Column("amount", Double),
    Index("reviews_by_decision", "decision", "decision_id"),
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("decision_id", Id, ForeignKey("decisions.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("reporter_key", Text, ForeignKey("keys.id"), nullable=False),
    Column("outcome", Text, nullable=False),
    # The decision's, so that a report reads a model's outcomes from the index alone.
    Column("model", Text, nullable=False),
    Index("outcomes_by_model", "model", "decision_id", "number", "outcome"),
)

# Consecutive id ranges of a model's decisions, binned for monitoring. The segments are
# only a cache of `decisions`: a report checks them against it, and they may all be deleted.
rollup_segments = Table(
    "rollup_segments",
    metadata,
    Column("model", Text, primary_key=True),
    Column("after_id", Id, primary_key=True),
    Column("last_id", Id, nullable=False),
    Column("reason_codes", Json, nullable=False),
    Column("summaries", LargeBinary, nullable=False),
    # The applicants' bins, which erasure nulls. Coming last, they lie in SQLite's overflow pages,
    # which are never copied and are overwritten when freed.
    Column("bin_indices", LargeBinary),
    Index("rollup_segments_by_last_id", "model", "last_id"),
    _create_partial_index("rollup_segments_invalidated", "model", where="bin_indices IS NULL"),
)

holds = Table(
    "holds",
    metadata,
    Column("id", Id, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("author_key", Text, ForeignKey("keys.id"), nullable=False),
    Column("released", Boolean, nullable=False),
    # Releasing nulls the rest.
    Column("decision_id", Id, ForeignKey("decisions.id")),
    Column("reference", Text),
    Column("reference_hash", LargeBinary),
    Column("note", Text),
)

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("actor_key", Text, ForeignKey("keys.id")),
    Column("kind", Text, nullable=False),
    Column("model", Text),
    Column("details", Json, nullable=False),
    Index("events_by_model", "model", "id"),
)

# The messages of the change feed and of webhooks. Erasure does not reach them.
outbox = Table(
    "outbox",
    metadata,
    # Ascends in commit order.
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("id", Id, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("event", Text, nullable=False),
    Column("model", Text, nullable=False),
    # Of the reviewed decision; null in other messages.
    Column("caller_key", Text),
    Column("data", Json, nullable=False),
    Index("outbox_by_id", "id", unique=True),
    Index("outbox_by_caller", "caller_key", "position"),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Id, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("author_key", Text, ForeignKey("keys.id"), nullable=False),
    Column("url", Text, nullable=False),
    Column("events", Json, nullable=False),
    # Null means every model.
    Column("models", Json),
)

webhook_deliveries = Table(
    "webhook_deliveries",
    metadata,
    Column("webhook_id", Id, ForeignKey("webhooks.id"), primary_key=True),
    Column("position", Integer, ForeignKey("outbox.position"), primary_key=True),
    Column("state", Text, nullable=False),
    # The start of the retry period.
    Column("queued_at", UtcDateTime, nullable=False),
    Column("attempts", Integer, nullable=False),
    # During an attempt, the end of its lease. Null unless the state is pending.
    Column("next_attempt_at", UtcDateTime),
    Column("last_attempt_at", UtcDateTime),
    Column("http_status", Integer),
    Column("error", Text),
    Index("webhook_deliveries_by_due_time", "webhook_id", "next_attempt_at"),
    Index("webhook_deliveries_by_position", "position"),
)

published_findings = Table(
    "published_findings",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("code", Text, primary_key=True),
    Column("feature", Text, primary_key=True),
    Column("last_seen_at", UtcDateTime, nullable=False),
)

# Rows that await the hash chain. `store/chain_queue.py` describes `row_keys`.
chain_queue = Table(
    "chain_queue",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("row_keys", Text, nullable=False),
)

# The hash chain. Like decisions, its rows never grow, so that a deleted salt leaves no copy.
chain_segments = Table(
    "chain_segments",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("table_name", Text, nullable=False),
    Column("is_erasure", Boolean, nullable=False),
    # The range of decision ids in a segment with salts.
    Column("first_id", Id),
    Column("last_id", Id),
    Column("hash", LargeBinary, nullable=False),
    # The next three have one item per row. Erasure overwrites a salt with zeros.
    Column("row_keys", Text, nullable=False),
    Column("digests", LargeBinary, nullable=False),
    Column("salts", LargeBinary, nullable=False),
    Index("chain_segments_by_last_id", "table_name", "last_id"),
)
