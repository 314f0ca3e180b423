// The token lasts as long as the tab. It is never a cookie, so other sites cannot have it sent.

const TOKEN = "nl2sql token";

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

function failure({ message, hint, sqlstate }) {
  if (sqlstate?.startsWith("28") && hasToken()) {
    sessionStorage.removeItem(TOKEN);
    dispatchEvent(new CustomEvent("signedout", { detail: { message, hint } }));
  }
  return Object.assign(new Error(message), { hint });
}

const lost = () =>
  failure({ message: "the connection to nl2sql was lost", hint: "Try again in a moment." });

async function send(method, path, body, signal) {
  const headers = { "content-type": "application/json" };
  if (hasToken()) headers.authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const response = await fetch(`v1/${path}`, { method, headers, signal, body: JSON.stringify(body) })
    .catch(() => Promise.reject(lost()));
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw error ? failure(error) : lost();
}

export const get = async (path, query = {}) =>
  (await send("GET", `${path}?${new URLSearchParams(query)}`)).json();

export const post = (path, body) => send("POST", path, body);

export async function signIn(login) {
  const session = await (await post("session", login)).json();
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

export async function ask(asking, onProgress, signal) {
  const response = await send("POST", "ask/stream", asking, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw lost();
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const { progress, answer, error } of lines.map((line) => JSON.parse(line))) {
      if (error) throw failure(error);
      if (answer) return answer;
      onProgress(progress);
    }
  }
}
