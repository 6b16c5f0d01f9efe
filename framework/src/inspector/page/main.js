// Polls the operator, follows the reader's navigation, and says how old the data is.

/** @import { Pipeline } from "./api.js" */
/** @import { List } from "./view.js" */
import { getKeys, getPipeline, getResources } from "./api.js";
import { byId, show } from "./dom.js";
import { clock, duration } from "./format.js";
import { assess, showHeader, showSummary } from "./health.js";
import { FILTERS as KEY_FILTERS, showKeys } from "./keys.js";
import { chosen, showFilter, showNothing } from "./list.js";
import { showPipeline } from "./pipeline.js";
import { FILTERS as RESOURCE_FILTERS, showResources } from "./resources.js";
import { address, queryOf, viewInAddress } from "./view.js";

const POLL_MS = 1000;
/** A poll may read every key. The next one comes only after a rest of this many times what it took. */
const REST = 4;
const MAX_REST_MS = 5000;
/** A tab in the background still polls, since its title tells the health. */
const HIDDEN_MS = 10_000;
/** Older data than this is pointed out, as after the computer has slept. */
const OLD_MS = 15_000;
const TYPING_MS = 150;
/** Typing after a longer break begins a new search, which Back can undo. */
const NEW_SEARCH_MS = 1500;
/** Rates are averaged over this many polls. */
const WINDOW = 5;
/** @type {List[]} */
const LISTS = ["resources", "keys"];
const FILTERS = { resources: RESOURCE_FILTERS, keys: KEY_FILTERS };

const input = /** @type {HTMLInputElement} */ (byId("search"));
/** The latest replies that were drawn. @type {Pipeline[]} */
let samples = [];
/** The address whose lists are on the page, and when they were drawn. @type {?{hash: string, at: number}} */
let drawn = null;
/** Why the last poll failed. @type {?string} */
let lost = null;
let isPaused = false;
/** What to do once the present address has been drawn. @type {(() => void) | null} */
let onArrival = null;
let polling = new AbortController();
let nextPoll = 0;
let typing = 0;
let lastTyped = Number.NEGATIVE_INFINITY;

/** The view in the address, less any filter that does not exist. */
function currentView() {
  const view = viewInAddress();
  for (const list of LISTS) if (!Object.hasOwn(FILTERS[list], view[list] ?? "")) delete view[list];
  return view;
}

/** Says, in the header, whether the page below is live. */
function showFreshness() {
  const now = samples.at(-1)?.now;
  const age = drawn && `The data below is ${duration(Math.max(1, Math.round((Date.now() - drawn.at) / 1000)))} old.`;
  const isOld = drawn !== null && Date.now() - drawn.at > OLD_MS;
  const cause = lost ?? (isPaused ? "Paused" : isOld ? "Waiting for the operator" : null);
  show(byId("notice"), cause === null ? "" : `${cause}. ${age ?? ""}`);
  show(byId("updated"), now ? `as of ${clock(now)}` : "");
  byId("notice").className = lost === null ? "warn" : "bad";
  document.body.classList.toggle("frozen", cause !== null);
}

/** While paused, only the header is kept up to date, unless the reader asks for another view. @param {AbortSignal} signal */
async function update(signal) {
  const [hash, view] = [location.hash, currentView()];
  const [pipeline, resources, keys] = await Promise.all([
    getPipeline(signal),
    getResources(queryOf(view, "resources"), signal),
    getKeys(queryOf(view, "keys"), signal),
  ]);
  signal.throwIfAborted();
  const findings = assess(pipeline, resources);
  lost = null;
  showHeader(findings);
  if (isPaused && drawn?.hash === hash) return;
  samples = [...samples.slice(-WINDOW), pipeline];
  drawn = { hash, at: Date.now() };
  showSummary(findings, resources);
  showResources(resources, view);
  showKeys(keys, view);
  showPipeline(pipeline, samples[0]);
}

/** @param {Error} error */
function fail(error) {
  lost = `Cannot read from the operator: ${error.message}`;
  showHeader([{ tone: "bad", text: "Disconnected" }]);
  if (drawn?.hash === location.hash) return;
  for (const list of LISTS) showNothing(list, "Not known, since the operator does not answer.");
  if (drawn) drawn.hash = "nothing";
}

/** Polls now, in place of any poll that is under way or due. */
async function poll() {
  clearTimeout(nextPoll);
  polling.abort();
  polling = new AbortController();
  const [{ signal }, start] = [polling, performance.now()];
  await update(signal).catch((error) => signal.aborted || fail(error));
  if (signal.aborted) return;
  showFreshness();
  onArrival?.();
  onArrival = null;
  const rest = Math.min(MAX_REST_MS, Math.max(POLL_MS, (performance.now() - start) * REST));
  nextPoll = setTimeout(poll, document.hidden ? HIDDEN_MS : rest);
}

/** Shows the view that the address names. @param {(() => void) | null} arrival */
function follow(arrival) {
  const view = currentView();
  clearTimeout(typing);
  if (input.value !== (view.search ?? "")) input.value = view.search ?? "";
  for (const list of LISTS) showFilter(list, FILTERS[list], view);
  onArrival = arrival;
  poll();
}

/** Adds an address to the browser's history, and notes how far the last one was scrolled. @param {string} hash */
function push(hash) {
  lastTyped = Number.NEGATIVE_INFINITY;
  if (hash === (location.hash || "#")) return;
  history.replaceState({ scrollY }, "");
  history.pushState(null, "", hash);
}

/** Brings a list into view, with the search box if that is next to it. @param {string | undefined} list */
function reveal(list) {
  if (!list) return scrollTo(0, 0);
  byId(list === "resources" ? "search-box" : `${list}-section`).scrollIntoView();
  byId(`${list}-title`).focus({ preventScroll: true });
}

input.addEventListener("input", () => {
  const hash = address({ ...currentView(), search: input.value, resourcesFrom: "", keysFrom: "" });
  clearTimeout(typing);
  typing = setTimeout(() => {
    if (performance.now() - lastTyped > NEW_SEARCH_MS) push(hash);
    else history.replaceState(null, "", hash);
    lastTyped = performance.now();
    follow(null);
  }, TYPING_MS);
});
for (const list of LISTS) {
  byId(`${list}-filter`).addEventListener("change", () => {
    // The box may hold a search that is not in the address yet.
    push(chosen(list, { ...currentView(), search: input.value }));
    follow(null);
  });
}
// The browser would do nothing for a link to the present address, and would scroll before the new rows are there.
document.addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { list } = link.dataset;
  push(list ? link.hash || "#" : "#");
  follow(() => reveal(list));
});
addEventListener("popstate", ({ state }) => {
  lastTyped = Number.NEGATIVE_INFINITY;
  follow(() => scrollTo(0, state?.scrollY ?? 0));
});
addEventListener("resize", () => {
  const latest = samples.at(-1);
  if (latest) showPipeline(latest, samples[0]);
});
document.addEventListener("visibilitychange", () => document.hidden || poll());
byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  show(byId("pause"), isPaused ? "Resume" : "Pause");
  showFreshness();
  if (!isPaused) poll();
});
// What is scrolled into view has to stay clear of the header, whose height varies.
new ResizeObserver(() => {
  document.documentElement.style.scrollPaddingTop = `${byId("header").offsetHeight + 8}px`;
}).observe(byId("header"));

history.scrollRestoration = "manual";
setInterval(showFreshness, POLL_MS);
follow(null);
