"""Time the routes and commands that read or change a large record of decisions."""

import argparse
import io
from contextlib import ExitStack, closing
from functools import partial

import polars as pl

from benchmarks import harness
from benchmarks.table import print_header, print_row
from tests.console.browsing import ConsoleClient
from tests.harness import assert_status, wait_until
from tests.postgresql import Cluster

MODEL = "logistic"
MODEL_PATH = f"/admin/models/{MODEL}"
BATCH_ROWS = 50_000
REVIEW_COUNT = 100
RULE = {"when": "loan_amount > 10 * income", "decision": "decline", "code": "exposure"}


def record_decisions(server, decision_count):
    """Record decisions with distinct references, and return a CSV file of the first outcomes."""
    harness.train_sample_model(server, MODEL, 5000)
    assert_status(server.admin.put(f"{MODEL_PATH}/policy", json={"refer_from": 0.8}))
    book = pl.read_csv(io.StringIO(harness.generate_sample_csv(BATCH_ROWS)), infer_schema=False)
    for start in range(0, decision_count, BATCH_ROWS):
        batch = book.head(decision_count - start).with_columns(
            loan_id="L" + (pl.row_index() + start).cast(pl.String)
        )
        if not start:
            outcomes = batch.select("outcome", reference="loan_id").drop_nulls().write_csv()
        files, headers = {"data": batch.write_csv()}, {"Accept": "text/csv"}
        server.admin.post(f"/score/batch?model={MODEL}", files=files, headers=headers).read()
    review = {"decision": "approve", "note": "Timed."}
    page = server.admin.get("/decisions", params={"decision": "refer", "limit": REVIEW_COUNT})
    for decision in assert_status(page)["items"]:
        assert_status(server.admin.post(f"/decisions/{decision['id']}/review", json=review), 201)
    assert server.execute_sql("SELECT count(*) FROM decisions") == [(decision_count,)]
    wait_until(lambda: not server.execute_sql("SELECT 1 FROM chain_queue LIMIT 1"))
    return outcomes


def export_decisions(server, decision_count):
    with server.admin.stream("GET", "/decisions", headers={"Accept": "text/csv"}) as response:
        assert sum(chunk.count(b"\n") for chunk in response.iter_bytes()) == decision_count + 1


def build_route_operations(server):
    """Return callables by title. Each can be repeated."""
    http, references = server.admin, ({"reference": f"L{index}"} for index in range(100))
    idle_client = server.create_role_client("client")
    reads = ["/decisions", "/decisions?reference=L7", "/decisions?metadata=branch:absent"]
    reads += ["/decisions?model=salary-experience", "/decisions?awaiting_review=true", "/changes"]
    return {
        **{f"`GET {path}`": partial(http.get, path) for path in reads},
        "A caller's search, with no match": partial(idle_client.get, "/decisions?decision=decline"),
        "The console's review queue": partial(
            ConsoleClient(server, server.admin_key).http.get, "/console/queue"
        ),
        "A policy preview": partial(
            http.post, f"{MODEL_PATH}/policy/preview", json={"policy": {"rules": [RULE]}}
        ),
        "An erasure's preview": lambda: http.post(
            "/admin/erasures?dry_run=true", json=next(references)
        ),
        "An erasure": lambda: http.post("/admin/erasures", json=next(references)),
    }


def print_duration(title, operation, max_repeats=1):
    print_row(title, f"{harness.measure_milliseconds(operation, max_repeats) / 1000:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=200_000)
    parser.add_argument("--postgresql", action="store_true", help="use a temporary cluster")
    arguments = parser.parse_args()
    with ExitStack() as resources:
        settings, restore_url = {}, "sqlite:///restored.db"
        if arguments.postgresql:
            cluster = resources.enter_context(closing(Cluster()))
            settings = {"database_url": cluster.create_database(), "admin_key": "benchmark" * 4}
            restore_url = cluster.create_database()
        server = resources.enter_context(harness.start_loandesk(**settings))
        outcomes = record_decisions(server, arguments.decisions)

        print_header(f"With {arguments.decisions:,} decisions", "Seconds")
        print_duration("Export as CSV", partial(export_decisions, server, arguments.decisions))
        for line in ("verify", "checkpoint", "backup backup.db"):
            print_duration(f"`loandesk {line}`", partial(server.run_command, *line.split()))
        restore = partial(server.run_command, "restore", "backup.db", database_url=restore_url)
        print_duration("`loandesk restore backup.db`", restore)
        for title, operation in build_route_operations(server).items():
            print_duration(title, operation, max_repeats=3)
        report_outcomes = partial(server.admin.post, "/outcomes", files={"data": outcomes})
        print_duration(f"A file of {outcomes.count('\n') - 1:,} outcomes", report_outcomes)


if __name__ == "__main__":
    main()
