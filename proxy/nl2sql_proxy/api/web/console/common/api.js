// The token lasts as long as the tabs that share it. It is never a cookie, so other sites cannot have it sent.

const TOKEN = "nl2sql token";
const WAIT_FOR_TABS_MS = 150;
const tabs = new BroadcastChannel(`nl2sql ${location.pathname}`);

const token = () => sessionStorage.getItem(TOKEN);

tabs.addEventListener("message", ({ data }) => data.wanted && token() && tabs.postMessage({ token: token() }));

/** Returns this tab's token, or else that of another open tab, so that a link needs no new sign-in. */
export async function findToken() {
  if (token()) return token();
  const found = await new Promise((resolve) => {
    tabs.addEventListener("message", ({ data }) => data.token && resolve(data.token));
    tabs.postMessage({ wanted: true });
    setTimeout(resolve, WAIT_FOR_TABS_MS);
  });
  if (found) sessionStorage.setItem(TOKEN, found);
  return found;
}

function failure({ message, hint, sqlstate }, more = {}) {
  if (sqlstate?.startsWith("28") && token()) {
    sessionStorage.removeItem(TOKEN);
    dispatchEvent(new CustomEvent("signedout", { detail: { message, hint } }));
  }
  return Object.assign(new Error(message), { hint, sqlstate }, more);
}

const lost = () => failure({ message: "the connection to nl2sql was lost", hint: "Try again in a moment." });

async function send(method, path, body, signal) {
  const headers = { "content-type": "application/json" };
  if (token()) headers.authorization = `Bearer ${token()}`;
  const response = await fetch(`v1/${path}`, { method, headers, signal, body: JSON.stringify(body) })
    .catch(() => Promise.reject(lost()));
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw error ? failure(error) : lost();
}

/** Leaves out the parts of the query that are empty. */
export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  return (await send("GET", `${path}?${new URLSearchParams(given)}`)).json();
}

export async function post(path, body, signal) {
  const response = await send("POST", path, body, signal);
  return response.status === 204 ? null : response.json();
}

export async function signIn(login) {
  const session = await post("session", login);
  sessionStorage.setItem(TOKEN, session.token);
  return session;
}

export async function signOut() {
  try {
    await send("DELETE", "session");
  } finally {
    sessionStorage.removeItem(TOKEN);
    location.reload();
  }
}

/** Returns the answer at the end of a stream of lines that tell of its progress. */
export async function answer(path, body, onProgress, signal) {
  const response = await send("POST", path, body, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw lost();
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw failure(line.error, { teachable: line.teachable });
      if (line.answer) return line.answer;
      onProgress(line.progress);
    }
  }
}

/** Returns a file. `onProgress` is given the bytes so far, and all of them. */
export async function file(path, onProgress, signal) {
  const response = await send("POST", path, undefined, signal);
  const size = Number(response.headers.get("content-length"));
  const reader = response.body.getReader();
  const parts = [];
  for (let received = 0; ; ) {
    const { value, done } = await reader.read().catch(() => Promise.reject(lost()));
    if (done) return new Blob(parts, { type: response.headers.get("content-type") });
    parts.push(value);
    onProgress((received += value.length), size);
  }
}
