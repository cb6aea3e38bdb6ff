// The dashboard's entry point. It polls the host for updates, and shows the overview or the test
// that the URL's fragment names.

import { fill, h } from "./dom.js";
import { get, sleep } from "./api.js";
import { DetailsCache } from "./details-cache.js";
import { Model } from "./model.js";
import { Overview } from "./overview.js";
import { TestPane } from "./test-details.js";
import { Header } from "./header.js";
import { Tree } from "./tree.js";

/** Milliseconds between updates. A large suite is polled less often, because the browser competes with
 * the tests for CPU. */
const POLL_INTERVAL = { small: 250, large: 1000, retry: 1000 };
const LARGE_SUITE = 2000;

const model = new Model();
const header = new Header(model);
const tree = new Tree(model, select);
const details = new DetailsCache(model);
const overview = new Overview(model, details, select);
const pane = new TestPane(model, details, () => select(""));
const main = h("main");

/** The id of the selected test or group, or "" for the overview. */
function selectedKey() {
  return new URLSearchParams(location.hash.slice(1)).get("test") ?? "";
}

/** @param {string} key */
function select(key) {
  const address = key ? `#${new URLSearchParams({ test: key })}` : location.pathname;
  // Moving from test to test replaces the history entry, so that Back returns to the overview.
  history[selectedKey() && key ? "replaceState" : "pushState"](null, "", address);
  showSelection();
}

function showSelection() {
  tree.reveal(selectedKey());
  main.scrollTop = 0;
  drawMain();
}

function drawMain() {
  const item = selectedKey() ? model.find(selectedKey()) : null;
  const view = item === null ? overview : pane;
  if (!view.element.isConnected) fill(main, view.element);
  if (item === null) overview.draw();
  else pane.draw(item);
}

/**
 * @param {unknown} error
 * @param {import("./model.js").Summary | null} summary
 */
function describeConnectionError(error, summary) {
  if (error instanceof Error && error.message === "403") return "This is another pytest now. Open the address that it printed.";
  if (summary?.stage === "finished" && !summary.allows_reruns) return "pytest has exited. These are its last results.";
  return "The connection to pytest is lost. Trying again…";
}

async function pollForUpdates() {
  for (;;) {
    const { version, epoch, cursor, summary, connectionError } = model;
    try {
      model.apply(await get("update", { version: connectionError ? 0 : version, epoch, cursor }));
      model.connectionError = null;
      details.prefetchFailures();
    } catch (error) {
      model.connectionError = describeConnectionError(error, summary);
    }
    // Switch to the overview when the first problem outside the tests appears there.
    if (model.summary?.problems.length && summary && !summary.problems.length && selectedKey()) select("");
    header.draw();
    if (epoch === 0) tree.reveal(selectedKey());
    else tree.draw();
    drawMain();
    const isBusy = model.ids.length > LARGE_SUITE && model.summary?.stage === "running";
    if (model.connectionError) await sleep(POLL_INTERVAL.retry);
    else if (model.version) await sleep(isBusy ? POLL_INTERVAL.large : POLL_INTERVAL.small);
  }
}

addEventListener("popstate", showSelection);
addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
  if (target instanceof HTMLInputElement || ctrlKey || metaKey) return;
  const item = key === "r" && selectedKey() ? model.find(selectedKey()) : null;
  if (key === "Escape") select("");
  else if (item !== null) model.act("rerun", item);
});
fill(document.body, header.element, tree.element, main);
pollForUpdates();
