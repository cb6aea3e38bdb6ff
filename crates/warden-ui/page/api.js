// Requests to the host. URLs are relative to the page, so each one contains the page's token.

/** @typedef {"stop" | "rerun_all" | "rerun_failed" | "rerun" | "debug" | "explain" | "kill" | "stacks"} Verb */

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/**
 * Fetches JSON. On an HTTP error, throws an error whose message is the status code.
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
 * Errors are ignored. The host refuses an action when the page is out of date, and the next update
 * corrects the page.
 * @param {Verb} verb
 * @param {number} epoch
 * @param {number} [test]
 * @param {string} [group] The id of the test's class or file, if that is what the action is for.
 */
export function sendAction(verb, epoch, test, group) {
  const body = JSON.stringify({ verb, epoch, test, group });
  fetch("api/act", { method: "POST", headers: { "content-type": "application/json" }, body }).catch(() => {});
}
