// The line to the server, and the latest state of the project that came down it.

const RETRY_MS = 1000;
const UNREACHABLE = "The server does not answer. Every label shown as saved is on disk. Trying again…";
const RESTARTED = "This link is out of date. Open the one that dtmpm label printed last.";

export const CONFLICT = 409;

// The id is stored only between leaving and coming back: a reloaded tab keeps it, and a duplicate gets its own.
const tab = sessionStorage.tab ?? crypto.randomUUID();
addEventListener("pageshow", () => delete sessionStorage.tab);
addEventListener("pagehide", () => (sessionStorage.tab = tab));

const listeners = [];
let sent = 0;
let heard = 0;

export let state = null;

export function onState(listener) {
  listeners.push(listener);
}

export const descriptionOf = (name) => state.descriptions.find(([each]) => each === name)?.[1] || null;

/**
 * Keep shown rows current, whoever changes them. Call the result on each new state: if the log has grown,
 * `take` gets those of `shown()` whose answers are no longer the same.
 */
export function following(shown, take) {
  let followed = state.head;
  return async () => {
    if (followed === state.head) return;
    const mine = (followed = state.head);
    const { rows } = await ask("changed", { shown: shown().map(({ row, seen }) => [row, seen]) });
    if (mine === followed) take(rows);
  };
}

function showOffline(message) {
  const banner = document.querySelector("#offline");
  banner.hidden = !message;
  if (banner.textContent !== message) banner.textContent = message;
}

/** Try until the server answers. A refusal is thrown, with its `status`. */
export async function ask(name, values = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" } };
  for (;;) {
    const turn = ++sent;
    let response, answer;
    try {
      response = await fetch(`api/${name}`, { ...request, body: JSON.stringify({ tab, ...values }) });
      answer = await response.json();
    } catch {
      answer = null;
    }
    if (!answer || response.status === 403) {
      showOffline(answer ? RESTARTED : UNREACHABLE);
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
      continue;
    }
    showOffline("");
    if (!response.ok) throw Object.assign(new Error(answer.problem), { status: response.status });
    if (answer.state && turn > heard) {
      [heard, state] = [turn, answer.state];
      for (const listener of listeners) listener();
    }
    return answer;
  }
}

/** Ask for a change. Its key lets the server tell a second try from a second change. */
export function change(name, values = {}) {
  return ask(name, { ...values, key: crypto.randomUUID() });
}
