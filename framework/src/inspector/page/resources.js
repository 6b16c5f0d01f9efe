// Resources: the state that each one's status reports, and what is failing for it.

/** @import { Resource, Resources } from "./api.js" */
/** @import { View } from "./view.js" */
import { badge, byId, el, show, table } from "./dom.js";
import { between, clock, duration, plural } from "./format.js";
import { explain, keyLink } from "./keys.js";
import { showCount } from "./list.js";
import { exactly, filterOf, linkTo } from "./view.js";

/** Each state's name and tone. */
export const STATES = {
  notReady: ["not Ready", "bad"],
  deleting: ["deleting", "info"],
  progressing: ["progressing", "info"],
  pending: ["pending", "info"],
  paused: ["paused", "plain"],
  ready: ["Ready", "good"],
};

export const FILTERS = {
  trouble: "not Ready or failing",
  all: "all",
  ...Object.fromEntries(Object.entries(STATES).map(([state, [name]]) => [state, name])),
};

/** @type {(resource: Resource, now: string) => (Element | false)[]} */
function why({ name, state, reason, message, failingKeys, failing }, now) {
  const [last] = failing?.runs ?? [];
  const error = last?.result === "failed" ? last.error : null;
  const all = linkTo({ ...exactly(name), keys: "failing" }, "keys");
  return [
    reason !== null && el("p", [el("b", reason), el("span", message ? `: ${message}` : "")]),
    reason === null && state === "pending" && el("p", "No controller has reported on this generation yet."),
    error !== null && state !== "notReady" && el("p.error", error),
    failing !== null &&
      el("p.dim", [
        failingKeys > 1 && el("a", plural(failingKeys, "key"), all),
        el("span", failingKeys > 1 ? " are failing, such as " : "Failing key: "),
        keyLink(failing),
        el("span", `. ${explain(failing, now)}`),
      ]),
  ];
}

/** @type {(resource: Resource, now: string) => import("./dom.js").Row} */
function row(resource, now) {
  const { name, controller, state, since, failing } = resource;
  const badges = [
    badge(STATES[state][0], STATES[state][1]),
    failing !== null && state !== "notReady" && badge("failing", "bad"),
  ];
  const age = since !== null && el("time", `${duration(between(since, now))} ago`, { title: clock(since) });
  const link = el("a.key", name, linkTo(exactly(name), "resources"));
  return { id: `${controller} ${name}`, cells: [[link], badges, why(resource, now), [age]] };
}

/** @type {(found: Resources, view: View) => void} */
export function showResources({ now, kinds, total, resources }, view) {
  const isOverview = !view.search?.trim() && filterOf(view, "resources") === "trouble";
  let none = isOverview ? "No resource is in trouble." : "No resource matches.";
  if (kinds.length === 0) none = "This operator has no kind with a Ready condition.";
  showCount("resources", view, { total, shown: resources.length, none });
  const rows = resources.map((resource) => row(resource, now));
  show(byId("resources"), [rows.length > 0 && table(["Resource", "State", "Reason", "Since"], rows)]);
}
