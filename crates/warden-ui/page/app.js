// The dashboard: it follows the host's updates, and shows what the address's fragment names.

import { fill, h } from "./dom.js";
import { act, get, pause } from "./link.js";
import { Model } from "./model.js";
import { Overview } from "./overview.js";
import { TestPane } from "./test.js";
import { Top } from "./top.js";
import { Tree } from "./tree.js";

/** Milliseconds between updates. The browser shares its cores with the tests. */
const EVERY = { small: 250, large: 1000, retry: 1000 };
const LARGE = 2000;

const model = new Model();
const [top, tree] = [new Top(model), new Tree(model, pick)];
const [overview, pane] = [new Overview(model, pick), new TestPane(model, () => pick(""))];
const main = h("main");
/** @type {string | null} */
let trouble = null;

function picked() {
  return new URLSearchParams(location.hash.slice(1)).get("test") ?? "";
}

/** @param {string} key */
function pick(key) {
  const address = key ? `#${new URLSearchParams({ test: key })}` : location.pathname;
  // Walking the tree with the arrows must not bury the back button.
  history[picked() && key ? "replaceState" : "pushState"](null, "", address);
  showPicked();
}

function showPicked() {
  tree.reveal(picked());
  main.scrollTop = 0;
  drawMain();
}

function drawMain() {
  const item = picked() ? model.find(picked()) : null;
  const view = item === null ? overview : pane;
  if (!view.element.isConnected) fill(main, view.element);
  if (item === null) overview.draw();
  else pane.draw(item);
}

async function follow() {
  for (;;) {
    const { version, epoch, cursor, head } = model;
    try {
      model.apply(await get("update", { version: trouble ? 0 : version, epoch, cursor }));
      trouble = null;
    } catch (error) {
      const isOver = head?.stage === "finished" && !head.allows_reruns;
      trouble = isOver ? "pytest has exited. This is how its run ended." : "The connection to pytest is lost. Trying again…";
      if (error instanceof Error && error.message === "403") trouble = "This is another pytest now. Open the address that it printed.";
    }
    // A problem outside the tests is shown on the overview.
    if (model.head?.problems.length && head && !head.problems.length && picked()) pick("");
    top.draw(trouble);
    if (epoch === 0) tree.reveal(picked());
    else tree.draw();
    drawMain();
    const isBusy = model.ids.length > LARGE && model.head?.stage === "running";
    if (trouble || model.version) await pause(trouble ? EVERY.retry : isBusy ? EVERY.large : EVERY.small);
  }
}

addEventListener("popstate", showPicked);
addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
  if (target instanceof HTMLInputElement || ctrlKey || metaKey) return;
  const item = key === "r" && picked() ? model.find(picked()) : null;
  if (key === "Escape") pick("");
  else if (typeof item === "number") act("rerun_test", model.epoch, item);
  else if (item) act("rerun_file", model.epoch, item.first);
});
fill(document.body, top.element, tree.element, main);
follow();
