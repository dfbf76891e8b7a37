"""The names in the OpenAPI document. Generated clients use them, so a rename breaks programs."""

import re

import pytest

from loandesk.api.authorization import create_router
from loandesk.server.app import create_fastapi_app

OPERATION_IDS = {
    "POST /score": "score_applicant",
    "POST /explain": "explain_applicant",
    "POST /score/batch": "score_batch",
    "GET /jobs": "list_jobs",
    "GET /jobs/{id}": "get_batch_job",
    "DELETE /jobs/{id}": "cancel_batch_job",
    "GET /jobs/{id}/results": "get_batch_results",
    "GET /decisions": "search_decisions",
    "GET /decisions/{id}": "get_decision",
    "GET /decisions/{id}/explanation": "explain_decision",
    "POST /decisions/{id}/review": "review_decision",
    "POST /outcomes": "report_outcomes",
    "GET /models": "list_models",
    "GET /models/{name}": "get_model",
    "GET /admin/models/{name}/versions": "list_versions",
    "GET /admin/models/{name}/versions/{number}": "get_version",
    "GET /admin/models/{name}/policies": "list_policies",
    "POST /admin/models/{name}/activate": "activate_model",
    "PUT /admin/models/{name}/policy": "set_policy",
    "POST /admin/models/{name}/policy/preview": "preview_policy",
    "POST /admin/models/{name}/retire": "retire_model",
    "POST /admin/inspect": "inspect_file",
    "POST /admin/models/{name}/train": "train_model",
    "GET /admin/models/{name}/versions/{number}/export": "export_version",
    "POST /admin/models/{name}/import": "import_version",
    "POST /admin/models/{name}/versions/{number}/evaluate": "evaluate_version",
    "GET /admin/jobs/{id}": "get_job",
    "DELETE /admin/jobs/{id}": "cancel_job",
    "GET /admin/models/{name}/monitoring": "get_monitoring_report",
    "POST /admin/models/{name}/compare": "compare_challenger",
    "GET /admin/keys": "list_keys",
    "POST /admin/keys": "create_key",
    "DELETE /admin/keys/{id}": "revoke_key",
    "DELETE /admin/keys/{id}/sessions": "end_sessions",
    "GET /admin/events": "list_events",
    "GET /admin/models/{name}/live": "get_live_state",
    "GET /changes": "list_changes",
    "GET /admin/webhooks": "list_webhooks",
    "POST /admin/webhooks": "create_webhook",
    "DELETE /admin/webhooks/{id}": "delete_webhook",
    "GET /admin/webhooks/{id}/deliveries": "list_deliveries",
    "POST /admin/webhooks/{id}/deliveries/{delivery_id}/resend": "resend_delivery",
    "POST /admin/erasures": "erase_applicant",
    "GET /admin/holds": "list_holds",
    "POST /admin/holds": "create_hold",
    "DELETE /admin/holds/{id}": "release_hold",
    "GET /admin/books": "list_books",
    "DELETE /admin/books/{id}": "delete_book",
    "GET /health/live": "check_liveness",
    "GET /health/ready": "check_readiness",
    "GET /metrics": "get_metrics",
    "POST /score/batch/file": "score_batch_file",
    "POST /outcomes/file": "report_outcomes_file",
}
SCHEMA_NAMES = """
ActivationRequest ApiKey ApiKeyPage ApiWarning Applicant BatchJob BatchResponse BinShare
BlankApproval BlankApprovals BlankTreatment CalibrationBand CalibrationPoint CalibrationReport Cell
Change ChangeFeed Characteristic CharacteristicBin ColumnDefaults ColumnReport ColumnRole ColumnSpec
ColumnType Comparison ComparisonRequest Correlation CounterOffer Counterfactual CreatedApiKey
CreatedWebhook Criterion Cutoff DateOrder Decision DecisionDetail DecisionDetailPage DecisionRates
DecisionResponse DecisionTransition DecisionVolumes Delivery DeliveryError DeliveryPage
DeliveryState DriftReport EndedSessions ErasureMatch ErasurePreview ErasureRequest ErasureSummary
ErrorDetails Evaluation Event EventKind EventPage Explanation ExportFormat FeatureDrift
FeatureImportance FieldBounds FieldErrorDetails FieldType Finding Grade GradeStatistics GradeVolume
GroupRate GroupReport Health Hold HoldPage HoldRequest ImportSource InspectedColumn Inspection Job
JobKind JobState JobSummary JobSummaryPage
KeyRequest Language LiveState LoanCounts LogisticOptions LogisticSpec ModelSummary
ModelSummaryPage ModelVersion ModelVersionPage MonitoringReport MonotonicTrend MonthlyStatistics
Note Offer OfferTerms OfferTotals Operand OutOfTimeValidation Outcome OutcomeRow OutcomeSummary
PathBranch PathStep PeriodStability PointsScale Policy PolicyPreview PolicyPreviewRequest
PolicyRequest PolicyUpdate PolicyVersion PolicyVersionPage ProblemDetails Reason ReasonCount
RecentDrift RejectedOutcome Release ReplayStatistics ReportedOutcome Retirement Review
ReviewChangeData ReviewRequest RocPoint Role RowError Rule RuleCounts RuleStatistics SerialNumber
SettingKey SettingReason SkippedCounts SplitOperator SqlDialect StoredBook StoredBookPage
TargetCandidate TrainingSpec TreeOptions TreeSpec Validation ValidationMethod Value VersionVolume
Webhook WebhookEvent WebhookPage WebhookRequest
"""


@pytest.fixture(scope="module")
def document():
    return create_fastapi_app().openapi()


@pytest.fixture(scope="module")
def operations(document):
    return {
        f"{method.upper()} {path}": operation
        for path, path_item in document["paths"].items()
        for method, operation in path_item.items()
    }


def test_operation_ids_are_stable(operations):
    actual = {route: operation["operationId"] for route, operation in operations.items()}
    assert actual == OPERATION_IDS
    assert len(set(actual.values())) == len(actual)


def test_schema_names_are_stable(document):
    assert list(document["components"]["schemas"]) == SCHEMA_NAMES.split()


def test_schema_names_are_pascal_case_and_equal_their_titles(document):
    for name, schema in document["components"]["schemas"].items():
        assert re.fullmatch("([A-Z][a-z0-9]+)+", name)
        assert schema["title"] == name


def test_every_reference_resolves_and_every_schema_is_used(document):
    referenced_names = set(re.findall(r"#/components/schemas/([^']+)", str(document)))
    # `spec` is a text field of a form, so only its description names TrainingSpec.
    assert referenced_names == document["components"]["schemas"].keys() - {"TrainingSpec"}


def test_only_health_checks_lack_security_roles_and_language(operations):
    for route, operation in operations.items():
        is_protected = not route.startswith("GET /health/")
        parameter_names = [parameter["name"] for parameter in operation.get("parameters", [])]
        assert ("security" in operation) == is_protected, route
        assert parameter_names.count("language") == is_protected, route
        extensions = [key for key in operation if key.startswith("x-")]
        assert extensions == (["x-roles"] if is_protected else []), route


def test_route_without_a_permission_cannot_be_registered():
    with pytest.raises(TypeError, match="require_permission"):
        create_router("Test").get("/unprotected")(lambda: None)
