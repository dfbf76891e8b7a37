"""Single sign-on against oidc-provider-mock, an independent OpenID provider."""

import base64
import hashlib
import re
import time
from operator import attrgetter
from urllib.parse import parse_qsl

import httpx
import pytest
from authlib.oauth2.rfc6749 import OAuth2Request
from joserfc import jwt
from joserfc.jwk import RSAKey
from oidc_provider_mock import run_server_in_thread
from pydantic import ValidationError

from loandesk.settings import Settings
from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, get_json
from tests.console.browsing import LOGISTIC_URL, ConsoleClient, find_message_codes
from tests.harness import assert_problem, assert_status, find_free_port

pytestmark = [
    pytest.mark.server,
    # The provider uses deprecated parts of Authlib's server API.
    pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning"),
]

ROLES_BY_GROUP = '{"risk": "analyst", "underwriting": "reviewer", "it": "admin"}'


@pytest.fixture(scope="module")
def issuer():
    with (
        pytest.MonkeyPatch.context() as patch,
        run_server_in_thread(require_nonce=True) as provider,
    ):
        # oidc-provider-mock 0.4.8 reads two attributes that Authlib 1.10 has moved to `payload`.
        for name in ("redirect_uri", "data"):
            patch.setattr(
                OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False
            )
        yield f"http://localhost:{provider.server_port}"


@pytest.fixture(scope="module")
def oidc_settings(issuer):
    return {
        "oidc_issuer": issuer,
        "oidc_client_id": "loandesk",
        "oidc_client_secret": "client-secret",
        "oidc_roles": ROLES_BY_GROUP,
    }


@pytest.fixture(scope="module")
def sso_app(app, oidc_settings):
    return app.restart(**oidc_settings, require_second_approver=True)


def register_user(issuer, subject, groups):
    claims = {"email": f"{subject}@bank.example", "groups": groups}
    httpx.put(f"{issuer}/users/{subject}", json=claims).raise_for_status()


def authorize_user(visitor, subject, **overrides):
    """Authorize `subject` with `overrides` in the authorization URL. Return the callback URL."""
    url = httpx.URL(visitor.http.get("/console/sso/start").headers["location"])
    response = httpx.post(url.copy_merge_params(overrides), data={"sub": subject})
    return httpx.URL(response.headers["location"])


def sign_in_user(app, subject, groups):
    register_user(app.settings["oidc_issuer"], subject, groups)
    visitor = ConsoleClient(app)
    response = visitor.http.get(str(authorize_user(visitor, subject)))
    assert response.status_code == 303, response.text
    visitor.load_csrf_token("/console/models")
    return visitor


def assert_rejected(visitor, callback_url, status, code):
    """Assert that `callback_url` fails with `code` and starts no session. Return the page."""
    response = visitor.http.get(str(callback_url))
    assert (response.status_code, find_message_codes(response.text)) == (status, [code])
    visitor.get_text("/console/models", 303)
    return response.text


def get_user(app, subject):
    [user] = [k for k in get_json(app, "/admin/keys")["items"] if k["name"].startswith(subject)]
    return user


def test_sign_in_in_chromium(browser, start_server, oidc_settings, issuer):
    server = start_server(**oidc_settings)
    register_user(issuer, "browser", ["risk"])
    # Unlike the issuer's `localhost`, so that the callback is a cross-site navigation.
    assert "127.0.0.1" in server.url
    with browser.new_context(base_url=server.url) as context:
        # The provider's page links to a stylesheet on a CDN.
        context.route(lambda url: not url.startswith((server.url, issuer)), lambda r: r.abort())
        page = context.new_page()
        page.goto(LOGISTIC_URL)
        page.get_by_role("link", name="Sign in with single sign-on").click()
        page.locator("#subject-input").fill("browser")
        page.keyboard.press("Enter")
        page.wait_for_url(f"{server.url}{LOGISTIC_URL}")
        assert re.search(r"browser@bank.example\s*Analyst", page.locator(".account").inner_text())
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/console/sign-in")
    assert server.execute_sql("SELECT count(*) FROM console_sessions") == [(0,)]


def test_token_request_has_the_verifier_of_the_pkce_challenge(sso_app, issuer, monkeypatch):
    register_user(issuer, "pkce", ["risk"])
    visitor, responses, send_request = ConsoleClient(sso_app), [], httpx.request

    def record_request(*arguments, **options):
        responses.append(send_request(*arguments, **options))
        return responses[-1]

    monkeypatch.setattr(httpx, "request", record_request)
    url = httpx.URL(visitor.http.get("/console/sso/start").headers["location"])
    callback_url = httpx.post(url, data={"sub": "pkce"}).headers["location"]
    assert visitor.http.get(callback_url).status_code == 303
    [request] = [response.request for response in responses if response.request.method == "POST"]
    digest = hashlib.sha256(dict(parse_qsl(request.content))[b"code_verifier"]).digest()
    assert url.params["code_challenge"] == base64.urlsafe_b64encode(digest).decode().rstrip("=")
    assert url.params["code_challenge_method"] == "S256"


def test_wrong_state_wrong_nonce_denial_and_unmapped_user_are_rejected(sso_app, issuer):
    register_user(issuer, "mapped", ["risk"])
    register_user(issuer, "unmapped", ["sales"])
    visitor = ConsoleClient(sso_app)
    assert_rejected(visitor, authorize_user(visitor, "mapped", state="x"), 401, "sso_state_invalid")
    url = authorize_user(visitor, "mapped")
    assert_rejected(ConsoleClient(sso_app), url, 401, "sso_state_invalid")
    assert_rejected(visitor, url.copy_remove_param("code"), 401, "sso_denied")
    url = authorize_user(visitor, "mapped", nonce="other")
    assert "nonce" in assert_rejected(visitor, url, 401, "sso_token_invalid")
    for subject in ("unmapped", "without-groups"):
        assert_rejected(visitor, authorize_user(visitor, subject), 403, "sso_user_unmapped")
    assert "mapped" not in sso_app.admin.get("/admin/keys").text


@pytest.mark.parametrize(
    ("claims", "expected_cause"),
    [
        ({"aud": "another-client"}, "aud"),
        ({"iss": "https://other.example"}, "iss"),
        ({"exp": int(time.time()) - 600}, "expired"),
        (None, "bad_signature"),
    ],
)
def test_invalid_id_token_is_rejected(sso_app, issuer, monkeypatch, claims, expected_cause):
    register_user(issuer, "invalid", ["risk"])
    encode_token = jwt.encode

    def encode_invalid_token(header, original_claims, key, *arguments, **options):
        if claims is None:
            key = RSAKey.generate_key(2048)
            [public_key] = httpx.get(f"{issuer}/jwks").json()["keys"]
            header = {**header, "kid": public_key["kid"]}
        return encode_token(header, original_claims | (claims or {}), key, *arguments, **options)

    # The provider runs in this process, and signs with this function.
    monkeypatch.setattr(jwt, "encode", encode_invalid_token)
    visitor = ConsoleClient(sso_app)
    html = assert_rejected(visitor, authorize_user(visitor, "invalid"), 401, "sso_token_invalid")
    assert expected_cause in re.search(r"was rejected \((.*?)\)", html)[1]


def test_review_names_the_user_and_a_role_change_ends_older_sessions(sso_app):
    reviewer = sign_in_user(sso_app, "promoted", ["underwriting"])
    reviewer.get_text("/console/keys", 403)
    url = f"/decisions/{sso_app.score(SALARY_MODEL, SALARY_APPLICANT)['id']}"
    reviewer.post(f"/console{url}/review", decision="decline", reasons="Forged payslip.")
    admin = sign_in_user(sso_app, "promoted", ["underwriting", "it"])
    admin.get_text("/console/keys")
    reviewer.get_text("/console/models", 303)
    assert get_json(sso_app, url)["review"]["reviewer"] == "promoted@bank.example"

    user = get_user(sso_app, "promoted")
    assert (user["role"], user["single_sign_on"], len(user["family"])) == ("admin", True, 2)
    assert_problem(sso_app.admin.delete(f"/admin/keys/{user['id']}"), 409, "sso_user_not_revocable")
    body = {"name": user["name"], "role": "admin", "replaces": user["id"]}
    assert_problem(sso_app.admin.post("/admin/keys", json=body), 422)
    assert_status(sso_app.admin.delete(f"/admin/keys/{user['id']}/sessions"))
    admin.get_text("/console/models", 303)
    assert sso_app.run_command("verify").returncode == 0


def test_second_approver_is_neither_the_user_nor_a_key_that_the_user_created(sso_app):
    author = sign_in_user(sso_app, "author", ["it"])
    html = author.post("/console/keys", name="script", role="admin").text
    client = sso_app.create_http_client(re.search(r"ld_[\w-]+", html)[0])
    assert author.post_confirmed(f"{LOGISTIC_URL}/policy", threshold="0.7").status_code == 303
    response = client.post(f"/admin/models/{SALARY_MODEL}/activate", json={"policy": 2})
    assert_problem(response, 403, "second_approver_required")
    url = f"{LOGISTIC_URL}/policies/2/activate"
    assert sign_in_user(sso_app, "author", ["it"]).post_confirmed(url).status_code == 403
    assert sign_in_user(sso_app, "approver", ["it"]).post_confirmed(url).status_code == 303
    event = get_json(sso_app, "/admin/events", kind="policy_activated")["items"][0]
    assert event["actor"] == "approver@bank.example"


def test_redirect_uri_and_cookie_follow_a_tls_proxy(sso_app):
    headers = {"X-Forwarded-Proto": "https", "Host": "loans.bank.example"}
    response = sso_app.create_http_client(None).get("/console/sso/start", headers=headers)
    redirect_uri = httpx.URL(response.headers["location"]).params["redirect_uri"]
    assert redirect_uri == "https://loans.bank.example/console/sso/callback"
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))


def test_keys_sign_in_while_the_provider_is_unreachable(start_app, oidc_settings):
    app = start_app(**oidc_settings | {"oidc_issuer": f"http://127.0.0.1:{find_free_port()}"})
    assert_rejected(ConsoleClient(app), "/console/sso/start", 503, "sso_provider_failed")
    ConsoleClient(app, app.admin_key).get_text("/console/models")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("oidc_issuer", "http://login.bank.example"),
        ("oidc_client_id", None),
        ("oidc_roles", "{}"),
        ("oidc_roles", "{risk: analyst}"),
        ("oidc_roles", '{"risk": "monitor"}'),
    ],
)
def test_invalid_setting_is_named(oidc_settings, name, value):
    with pytest.raises(ValidationError) as error:
        Settings(**oidc_settings | {name: value})
    assert error.value.errors()[0]["loc"][0] == name
