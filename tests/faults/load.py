"""A load generator whose clients retry as the docs advise while faults are injected."""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx

from tests.harness import wait_until

# `make faults` sets this; the short form is part of every test run.
IS_FULL_RUN = bool(os.environ.get("LOANDESK_TEST_FULL_FAULTS"))
_CLIENT_COUNT, _MAX_REQUESTS, _TIMEOUT_SECONDS = 8, 1_000_000, 900


class LoadGenerator:
    """Sends requests within its block. Even-numbered ones have an idempotency key and retry."""

    def __init__(self, url, key):
        self._url, self._key = url, key
        self._numbers, self._stop = count(), threading.Event()
        self.responses, self.statuses = {}, Counter()

    def __enter__(self):
        self._deadline = time.monotonic() + _TIMEOUT_SECONDS
        self._pool = ThreadPoolExecutor(_CLIENT_COUNT)
        self._client_futures = [self._pool.submit(self._run_client) for _ in range(_CLIENT_COUNT)]
        return self

    def __exit__(self, exception_type, *_):
        self._stop.set()
        if exception_type:
            self._deadline = 0
        self._pool.shutdown()
        for future in self._client_futures:
            future.result()

    def wait_for_responses(self, count=50):
        expected_count = len(self.responses) + count
        wait_until(lambda: len(self.responses) >= expected_count)

    def _run_client(self):
        headers = {"Authorization": f"Bearer {self._key}"}
        with httpx.Client(base_url=self._url, headers=headers, trust_env=False, timeout=30) as http:
            while not self._stop.is_set() and (number := next(self._numbers)) < _MAX_REQUESTS:
                while time.monotonic() < self._deadline and not self._send_request(http, number):
                    time.sleep(0.05)
                    if number % 2:
                        break

    def _send_request(self, http, number):
        applicant = {"salary": 4 + number % 61 / 10, "experience": number % 31 / 10}
        try:
            http_response = http.post(
                "/score?model=salary-experience",
                json={**applicant, "reference": f"R{number}"},
                headers={} if number % 2 else {"Idempotency-Key": str(number)},
            )
        except httpx.TransportError:
            self.statuses["connection error"] += 1
            return False
        self.statuses[http_response.status_code] += 1
        if http_response.status_code == 200:
            self.responses[f"R{number}"] = http_response.json()
        return http_response.status_code == 200

    def assert_all_recorded(self, server):
        """Assert that each response is recorded exactly once, unchanged, and verifies."""
        columns = "id", "version", "policy", "decision", "probability"
        rows = server.execute_sql(f"SELECT reference, {', '.join(columns)} FROM decisions")
        stored = {reference: values for reference, *values in rows}
        assert len(stored) == len(rows)
        for reference, response in self.responses.items():
            assert stored.get(reference) == [response[column] for column in columns]
        verified = server.run_command("verify")
        assert (verified.returncode, f"Replayed: {len(rows)}." in verified.stdout) == (0, True)
        print(f"\n{len(self.responses)} answered, {len(rows)} on record; statuses {self.statuses}")
