"""The examples of /docs, sent with the parameter values that Swagger UI fills in."""

import json

from tests.harness import PROJECT_ROOT, assert_problem, assert_status
from tests.webhook_receiver import Receiver

# The files that a user selects for the routes that require one.
STARTER_BOOK = PROJECT_ROOT / "models/salary-experience/book.csv"
POINTS_TABLE = b'Variable,Bin,Points\nsalary,"[-inf,5)",480\nsalary,"[5,inf)",620\n'


def get_examples(node):
    """Return the example values of a parameter or a media type object."""
    named = [example["value"] for example in node.get("examples", {}).values()]
    return named + node.get("schema", {}).get("examples", [])


def get_example_parameters(operation, location):
    return {
        parameter["name"]: examples[0]
        for parameter in operation.get("parameters", [])
        if parameter["in"] == location and (examples := get_examples(parameter))
    }


def get_example_bodies(operation):
    """Return httpx keyword arguments for each example request of `operation`."""
    if "requestBody" not in operation:
        return [{}] if get_example_parameters(operation, "path") else []
    content = operation["requestBody"]["content"]
    bodies = [{"json": value} for value in get_examples(content.get("application/json", {}))]
    fields = content.get("multipart/form-data", {}).get("schema", {}).get("properties", {})
    form = {name: (None, field["example"]) for name, field in fields.items() if "example" in field}
    return [*bodies, {"files": form}] if form else bodies


def test_every_example_runs_while_other_models_have_the_same_inputs(start_app, request):
    # The examples change policies and retire a model, so this test has its own app.
    app = start_app(webhook_hosts="127.0.0.1")
    receiver = Receiver()
    request.addfinalizer(receiver.server_close)
    for spec_path in PROJECT_ROOT.glob("models/*/textbook.json"):
        name, spec = f"other-{spec_path.parent.name}", json.loads(spec_path.read_text())
        assert_status(app.train(name, spec_path.with_name("book.csv"), spec, activate=True), 201)
    applicant = {"salary": 7, "experience": 1}
    assert_problem(app.admin.post("/score", json=applicant), 422, "several_models_match")

    decision_id = app.score("salary-experience", applicant)["id"]
    operations = [
        (method, path, operation)
        for path, item in assert_status(app.admin.get("/openapi.json"))["paths"].items()
        for method, operation in item.items()
    ]
    executed = []
    for method, path, operation in sorted(operations, key=lambda item: item[1].endswith("/retire")):
        query = get_example_parameters(operation, "query")
        for body in get_example_bodies(operation):
            url = path.format(id=decision_id, **get_example_parameters(operation, "path"))
            if path == "/admin/webhooks":
                # The example's host is a placeholder.
                body["json"]["url"] = receiver.url
            if path == "/admin/inspect" or path.endswith("/evaluate"):
                body["files"]["data"] = STARTER_BOOK.read_bytes()
            if path.endswith("/import"):
                body["files"]["data"] = POINTS_TABLE
            response = app.admin.request(method, url, params=query, **body)
            assert response.is_success, (path, response.text)
            # A batch has status 200 even if its rows fail.
            assert not any("error" in row for row in response.json().get("results", [])), path
            executed.append(path)

    for _, path, operation in operations:
        if "application/json" in operation.get("requestBody", {}).get("content", {}):
            assert path in executed, f"{path} has no example"
    assert "/admin/models/{name}/train" in executed
    assert len(executed) >= 12
