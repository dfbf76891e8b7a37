"""The rate of /score with 5 derived inputs, 10 rules and 5 grades, against a bare threshold."""

import argparse
from statistics import median

from benchmarks import harness
from loandesk.sample_data import SAMPLE_SPEC
from tests.harness import assert_status

DERIVED = {
    "payment_to_income": "PAYMENT(loan_amount, 0.12, term_months) / income",
    "loan_to_income": "loan_amount / income",
    "savings_to_income": "savings / income",
    "monthly_debt": "debt_to_income * income",
    "enquiries_per_account": "recent_enquiries / GREATEST(open_accounts, 1)",
}
CONDITIONS = {
    "age < 18": "decline",
    "bureau_score < 450": "decline",
    "payment_to_income > 0.6": "decline",
    "loan_amount > 10 * income AND years_employed < 1": "decline",
    "late_payments > 4 OR recent_enquiries > 8": "decline",
    "card_utilisation > 0.95 AND savings < income": "refer",
    "employment = 'temporary' AND term_months > 48": "refer",
    "purpose = 'small business' AND channel = 'broker'": "refer",
    "credit_history_months < 6": "refer",
    "debt_to_income + payment_to_income > 0.9": "refer",
}
POLICY = {
    "threshold": 0.8,
    "rules": [
        {"when": when, "decision": decision, "code": f"rule_{index}"}
        for index, (when, decision) in enumerate(CONDITIONS.items())
    ],
    "grades": [
        {"name": name, "from": start, "rate": 1.08 - start, "max_amount": f"{multiple} * income"}
        for name, start, multiple in zip(
            "ABCDE", (0.97, 0.94, 0.9, 0.8, 0), (12, 10, 8, 6, 4), strict=True
        )
    ],
    "offer": {"amount_field": "loan_amount", "min_amount": 1000, "step": 500},
    "accept_new_inputs": True,
}


def prepare_targets(server):
    """Train the two models, and return the load targets by title."""
    book, applicants = harness.generate_sample_csv(5000), harness.generate_applicants(2000)
    for model, spec in (("bare", SAMPLE_SPEC), ("priced", {**SAMPLE_SPEC, "derived": DERIVED})):
        assert_status(server.train(model, book, spec, activate=True), 201)
    assert_status(server.admin.put("/admin/models/bare/policy", json={"threshold": 0.8}))
    assert_status(server.admin.put("/admin/models/priced/policy", json=POLICY))
    results = server.score("priced", applicants, "/score/batch", record=False)["results"]
    pairs = zip(applicants, results, strict=True)
    undeclined = [applicant for applicant, result in pairs if result["decision"] != "decline"]
    decline_share = 1 - len(undeclined) / len(applicants)
    return {
        "A bare threshold": harness.build_score_target(server, "bare", applicants),
        "The policy, no declines": harness.build_score_target(server, "priced", undeclined),
        f"The policy, {decline_share:.0%} declines": harness.build_score_target(
            server, "priced", applicants
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    with harness.start_loandesk() as server:
        targets = prepare_targets(server)
        harness.set_cpu_affinity(server.process.pid)
        rates = {title: [] for title in targets}
        for _ in range(arguments.turns):
            for title, target in targets.items():
                rates[title].append(harness.run_load(target, arguments.seconds).per_second)
    baseline = median(rates["A bare threshold"])
    for title, values in rates.items():
        print(f"{title}: {median(values):,.0f} a second, {median(values) / baseline:.0%}")


if __name__ == "__main__":
    main()
