// Keys: what each waits for, and how its reconciles went.

/** @import { Key, Keys, Reconcile } from "./api.js" */
/** @import { View } from "./view.js" */
import { badge, byId, el, show } from "./dom.js";
import { between, clock, duration, number, plural } from "./format.js";
import { showCount } from "./list.js";
import { exactly, filterOf, linkTo } from "./view.js";

/** How many of a key's resources its card names. */
const NAMED_RESOURCES = 5;

/** Each state's name and tone. */
export const STATES = {
  running: ["running", "info"],
  waiting: ["waiting", "info"],
  parked: ["parked", "warn"],
  backingOff: ["backing off", "bad"],
  scheduled: ["scheduled", "plain"],
  givenUp: ["given up", "bad"],
  idle: ["idle", "plain"],
};

const { idle: _, ...ACTIVE_STATES } = STATES;
export const FILTERS = {
  trouble: "failing or held up",
  all: "all",
  failing: "failing",
  ...Object.fromEntries(Object.entries(ACTIVE_STATES).map(([state, [name]]) => [state, name])),
};

/** @param {Key} key */
export const keyLink = ({ key }) => el("a.key", key, linkTo(exactly(key), "keys"));

/** Why the key is where it is. @type {(key: Key, now: string) => string} */
export function explain(key, now) {
  const at = (/** @type {string} */ time) => `${clock(time)}, in ${duration(between(now, time))}`;
  switch (key.state) {
    case "running": {
      const again = key.again ? " It was queued again meanwhile." : "";
      return `Running for ${duration(between(key.since, now))}. Cause: ${key.cause}.${again}`;
    }
    case "waiting": {
      const long = key.since ? ` for ${duration(between(key.since, now))}` : "";
      return `Waiting${long} for a worker, at priority ${key.priority}. Cause: ${key.cause}.`;
    }
    case "parked":
      return `Parked for ${duration(between(key.since, now))}, because ${key.reason}.`;
    case "backingOff": {
      const retry = `The next try, retry ${number(key.failures)},`;
      if (between(now, key.until) > 0) return `${retry} is at ${at(key.until)}.`;
      return `${retry} is due. It waits for the limit on all retries together.`;
    }
    case "scheduled":
      return `The next ${errorOf(key.runs[0]) === null ? "reconcile" : "try"} is at ${at(key.until)}.`;
    case "givenUp":
      return "It is not retried. Only a new event reconciles it again.";
    case "idle":
      return "";
  }
}

/** @param {Reconcile} reconcile */
function resultBadge(reconcile) {
  if (reconcile.result === "failed") return badge("failed", "bad");
  return badge(reconcile.result === "done" ? "done" : `again in ${duration(reconcile.afterSeconds)}`, "plain");
}

/** @param {Reconcile | undefined} reconcile */
const errorOf = (reconcile) => (reconcile?.result === "failed" ? reconcile.error : null);

/** @type {(reconcile: Reconcile, position: number, all: Reconcile[]) => Element} */
function reconcileItem(reconcile, position, all) {
  const { id, started, cause, parkedSeconds, waitSeconds, seconds, writeCount, callCount } = reconcile;
  const facts = [
    parkedSeconds > 0 && `parked ${duration(parkedSeconds)}`,
    `waited ${duration(waitSeconds)}`,
    `took ${duration(seconds)}`,
    plural(writeCount, "write"),
    callCount > 0 && plural(callCount, "outside call"),
    `run ${id}`,
  ];
  const failure = errorOf(reconcile);
  /** The status is enough where the reconcile's error repeats the rest. @param {string} error */
  const brief = (error) => (failure?.includes(error) ? error.split(": ")[0] : error);
  const writes = reconcile.writes.map(({ verb, object, error }) =>
    el("li", [el("b", `${verb} `), el("span", object), error !== null && el("span.refused", ` ${brief(error)}`)]),
  );
  const unlisted = writeCount + callCount - writes.length;
  if (writes.length > 0 && unlisted > 0) writes.push(el("li.dim", `and ${number(unlisted)} more`));
  const factsLine = facts.flatMap((fact) => (fact ? fact.replaceAll(" ", "\u00a0") : [])).join(" · ");
  const content = [
    el("p.headline", [el("span", [el("span", `${cause} `), el("span.dim", `· ${factsLine}`)]), resultBadge(reconcile)]),
    writes.length > 0 && el("ul.writes", writes),
    failure !== null &&
      (failure === errorOf(all[position - 1]) ? el("p.dim", "The same error as above.") : el("p.error", failure)),
  ];
  return el("li.reconcile", [el("time", clock(started), { datetime: started }), el("div", content)], { "data-id": id });
}

/** @type {(key: Key, now: string) => Element} */
function card(key, now) {
  const named = key.resources.slice(0, NAMED_RESOURCES);
  const more = key.resources.length - named.length;
  const owners = named.flatMap((name, position) => [
    el("span", position === 0 ? " for " : ", "),
    el("a", name, linkTo(exactly(name), "resources")),
  ]);
  const context = [el("span", ` in ${key.controller}`), ...owners, more > 0 && el("span", ` and ${more} more`)];
  const why = explain(key, now);
  const content = [
    el("p.headline", [el("span", [keyLink(key), el("span.dim", context)]), badge(...stateOf(key))]),
    why !== "" && el("p.why", why),
    key.runs.length > 0 && el("ol", key.runs.map(reconcileItem)),
  ];
  return el("li.card", content, { "data-id": `${key.controller} ${key.key}` });
}

/** A key that failed and chose the time of its retry must not look well. @type {(key: Key) => [string, string]} */
function stateOf({ state, runs }) {
  const [name, tone] = STATES[state];
  return [name, errorOf(runs[0]) !== null && tone === "plain" ? "bad" : tone];
}

/** @type {(found: Keys, view: View) => void} */
export function showKeys({ now, total, keys }, view) {
  const isOverview = !view.search?.trim() && filterOf(view, "keys") === "trouble";
  const none = isOverview ? "No key is failing or held up." : "No key matches.";
  showCount("keys", view, { total, shown: keys.length, none });
  const cards = keys.map((key) => card(key, now));
  show(byId("keys"), cards);
}
