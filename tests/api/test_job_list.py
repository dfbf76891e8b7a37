"""`GET /jobs` lists exactly the jobs that the caller may read."""

import pytest

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, SAVINGS_MODEL, wait_for_job
from tests.harness import assert_status


@pytest.mark.both_databases
def test_jobs_are_filtered_paginated_and_limited_to_the_caller(app):
    def list_ids(client, **query):
        return [job["id"] for job in assert_status(client.get("/jobs", params=query))["items"]]

    client, other_client, auditor = map(app.create_role_client, ("client", "client", "auditor"))
    training_id = assert_status(app.admin.post(f"/admin/models/{SAVINGS_MODEL}/train"), 202)["id"]
    response = client.post("/score/batch?wait=false", json=[SALARY_APPLICANT])
    batch_id = assert_status(response, 202)["id"]
    wait_for_job(app, training_id, "succeeded")

    assert list_ids(client) == list_ids(app.admin, kind="batch", model=SALARY_MODEL) == [batch_id]
    assert list_ids(other_client) == list_ids(app.admin, state="failed") == []
    assert list_ids(auditor, limit=1) == [training_id]
    first_page = assert_status(app.admin.get("/jobs?limit=1"))
    assert [job["id"] for job in first_page["items"]] == [batch_id]
    assert list_ids(app.admin, limit=1, cursor=first_page["next"]) == [training_id]
