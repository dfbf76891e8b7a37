// Requests for fragments, and the alerts for those that can be retried.

const SIGN_IN_PATH = "/console/sign-in";

const cloneTemplate = (id) => document.getElementById(id).content.cloneNode(true);

// Uses XMLHttpRequest, because fetch does not report upload progress.
function sendRequest(url, body, onProgress, responseType = "") {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open(body ? "POST" : "GET", url);
    request.responseType = responseType;
    request.setRequestHeader("X-Fragment", "1");
    if (onProgress) request.upload.onprogress = onProgress;
    request.onloadend = () => resolve(request);
    request.send(body);
  });
}

// Signing in again, in another tab, invalidates this page's CSRF token. Any page has the new one.
async function sendWithCurrentToken(url, body, ...options) {
  const request = await sendRequest(url, body, ...options);
  if (!body || request.status !== 403) return request;
  const page = await sendRequest("/console/models", null, null, "document");
  const token = page.response?.querySelector("[name=csrf_token]")?.value;
  if (!token || token === body.get("csrf_token")) return request;
  for (const field of document.getElementsByName("csrf_token")) field.value = token;
  body.set("csrf_token", token);
  return sendRequest(url, body, ...options);
}

// Returns an alert if `response` is a failure after which the same request can be sent again.
function createRetryAlert(response) {
  if (response.getResponseHeader("X-Location")?.startsWith(SIGN_IN_PATH)) {
    return cloneTemplate("session-expired");
  }
  // A proxy's error page lacks this header, and must not be inserted as a fragment.
  return response.getResponseHeader("Content-Security-Policy") ? null : cloneTemplate("network-error");
}
