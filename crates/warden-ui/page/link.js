// Talking to the host. Addresses are relative, so each request carries the page's token.

/** @typedef {"stop" | "rerun_all" | "rerun_failed" | "rerun_file" | "rerun_test" | "debug" | "kill" | "stacks"} Verb */

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/**
 * @param {string} name
 * @param {Record<string, number>} query
 */
export async function get(name, query) {
  const pairs = Object.entries(query).map(([key, value]) => `${key}=${value}`);
  const response = await fetch(`api/${name}?${pairs.join("&")}`);
  if (!response.ok) throw new Error(String(response.status));
  return response.json();
}

/**
 * A refusal means that the run has moved on, which the next update shows.
 * @param {Verb} verb
 * @param {number} epoch
 * @param {number} [test]
 */
export function act(verb, epoch, test) {
  const body = JSON.stringify({ verb, epoch, test });
  fetch("api/act", { method: "POST", headers: { "content-type": "application/json" }, body }).catch(() => {});
}
