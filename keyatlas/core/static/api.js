// The browser's client for /api/v1.

const REQUEST_TIMEOUT_MS = 20000;

// The server rejected the request, and a retry would not succeed.
export class RejectedError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// The server answered, but the same request may succeed later.
class RetryableError extends Error {}

let clockOffsetMs = 0;

// The server's present time, to about a second, from the Date header of its latest response.
export function getServerTime() {
  return new Date(Date.now() + clockOffsetMs);
}

// Without a `token` the dashboard's sign-in cookie is used. A `body` makes it a POST.
export async function request(path, { token, body } = {}) {
  const response = await fetch(`/api/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  const serverTimeMs = Date.parse(response.headers.get("date"));
  if (serverTimeMs) clockOffsetMs = serverTimeMs - Date.now();
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  if (!detail) throw new Error(`HTTP ${response.status}`);
  const mayRetry = response.status >= 500 || (response.status === 429 && body);
  throw mayRetry ? new RetryableError(detail) : new RejectedError(response.status, detail);
}

export async function requestJson(path, options) {
  return (await request(path, options)).json();
}

// Returns the message to show the user for an error that `request` threw.
export function describeError(error) {
  const hasServerMessage = error instanceof RejectedError || error instanceof RetryableError;
  return hasServerMessage ? error.message : "The server cannot be reached. Try again in a moment.";
}
