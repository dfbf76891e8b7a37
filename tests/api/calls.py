"""API calls that several test modules make. `app` is an in-process app or a server."""

from tests.books import APPLICANT, LONG_BOOK, SLOW_SPEC, SPEC, generate_book
from tests.harness import assert_status, wait_until

SALARY_MODEL, SAVINGS_MODEL = "salary-experience", "savings-assets-income"
SCORE_URL, BATCH_URL = f"/score?model={SALARY_MODEL}", f"/score/batch?model={SALARY_MODEL}"
# SALARY_MODEL approves this applicant, with probability 0.73227.
SALARY_APPLICANT = {"salary": 7, "experience": 1}
ACCEPT_CSV = {"Accept": "text/csv"}


def get_json(app, path, **query):
    return assert_status(app.admin.get(path, params=query or None))


def list_decisions(client, **query):
    return assert_status(client.get("/decisions", params=query))["items"]


def count_rows(app, table):
    return app.execute_sql(f"SELECT count(*) FROM {table}")[0][0]


def train_version(app, model, data=None, spec=None, **query):
    """Train `model`, assert that it succeeded, and return the version."""
    return assert_status(app.train(model, data, spec, **query), 201)


def activate_version(app, model, version, **options):
    body = {"version": version, **options}
    return assert_status(app.admin.post(f"/admin/models/{model}/activate", json=body))


def start_slow_training(app, model):
    """Start a training that runs until it is interrupted, and return its job id once it fits."""
    job_id = assert_status(app.train(model, LONG_BOOK, SLOW_SPEC, wait=False), 202)["id"]
    wait_until(lambda: get_json(app, f"/admin/jobs/{job_id}")["stage"] == "fitting")
    return job_id


def wait_for_job(app, job_id, *states):
    """Return the job `job_id` once its state is one of `states`."""

    def get_matching_job():
        job = get_json(app, f"/admin/jobs/{job_id}")
        return job if job["state"] in states else None

    return wait_until(get_matching_job)


def score_rows(app, model, rows):
    """Score `rows` as a recorded batch, and return each row merged with its decision."""
    results = app.score(model, rows, "/score/batch")["results"]
    return [row | result for row, result in zip(rows, results, strict=True)]


def report_outcomes(app, decisions):
    """Report the `outcome` of each of `decisions`, and assert that none is rejected."""
    rows = [{"id": decision["id"], "outcome": decision["outcome"]} for decision in decisions]
    assert assert_status(app.admin.post("/outcomes", json=rows))["rejected"] == []


def compare_candidate(app, model, **body):
    return assert_status(app.admin.post(f"/admin/models/{model}/compare", json=body))


def post_review(client, decision_id, **fields):
    """Review `decision_id`, by default with a decline, and return the updated decision."""
    review = {"decision": "decline", "reasons": ["Unverified income."], **fields}
    return assert_status(client.post(f"/decisions/{decision_id}/review", json=review), 201)


def post_erasure(app, **body):
    return app.admin.post("/admin/erasures", json=body)


def create_records(app):
    """Create a model, a decision with an idempotency key, a review, an outcome and a hold.

    Return the arguments of the scoring request, and its decision.
    """
    train_version(app, "loans", generate_book(), SPEC, activate=True)
    request = {
        "url": "/score?model=loans",
        "json": {**APPLICANT, "reference": "Hồ sơ 1"},
        "headers": {"Idempotency-Key": "k"},
    }
    decision = assert_status(app.admin.post(**request))
    review = {"decision": "decline", "reasons": ["Forged payslip."]}
    reviewer = app.create_role_client("reviewer")
    assert_status(reviewer.post(f"/decisions/{decision['id']}/review", json=review), 201)
    report_outcomes(app, [decision | {"outcome": "bad"}])
    assert_status(app.admin.post("/admin/holds", json={"id": decision["id"]}), 201)
    return request, decision


def get_monitoring_report(app, model, **query):
    return get_json(app, f"/admin/models/{model}/monitoring", **query)


def wait_for_segments(app, model, segment_count):
    """Wait until the background task has stored `segment_count` rollup segments of `model`."""
    query = "SELECT count(*) FROM rollup_segments WHERE model = :model AND bin_indices IS NOT NULL"
    wait_until(lambda: app.execute_sql(query, model=model) == [(segment_count,)])
