"""Which single requests share a commit."""

import asyncio

from loandesk.services.decisions.pipeline import ScoringOptions
from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL


def test_requests_in_consecutive_loop_iterations_share_a_commit(app):
    caller = app.services.access.authenticate(app.admin_key.encode())

    async def score_after(iteration_count):
        for _ in range(iteration_count):
            await asyncio.sleep(0)
        options = ScoringOptions(SALARY_MODEL)
        return await app.services.scoring.score_applicant(caller, options, SALARY_APPLICANT, None)

    async def score_all():
        return await asyncio.gather(*map(score_after, (0, 0, 3, 5, 7)))

    responses = asyncio.run(score_all())
    assert len({response["id"] for response in responses}) == 5
    assert len({response["created_at"] for response in responses}) == 1
