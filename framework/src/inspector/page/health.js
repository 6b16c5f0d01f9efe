// The summary at the top: is anything wrong, and where.

/** @import { Pipeline, ResourceState, Resources } from "./api.js" */
import { badge, byId, el, show } from "./dom.js";
import { number, plural } from "./format.js";
import { STATES } from "./resources.js";
import { linkTo } from "./view.js";

/**
 * `detail` explains it below the header, and `link` lists what it concerns.
 * @typedef {{tone: string, text: string, detail?: string, link?: Record<string, string>}} Finding
 */

/** Each phase's name, its tone, and what it means. */
const PHASES = {
  syncing: ["Syncing", "warn", "Nothing is reconciled until every cache has synced:"],
  standby: ["Standby", "plain", "This replica does not hold the Lease, so it has no keys. Ask the leader for those."],
  catchingUp: ["Catching up", "warn", "This replica has won the Lease. Each controller waits for its own caches."],
  stopping: ["Stopping", "warn", "No new reconcile starts. Those under way may finish."],
};

/** @type {<T>(items: T[], count: (item: T) => number) => number} */
const sum = (items, count) => items.reduce((total, item) => total + count(item), 0);

/** What keeps the operator from working at all. @type {(pipeline: Pipeline) => Finding[]} */
function obstacles({ phase, reason, informers }) {
  const findings = [];
  const broken = informers.filter(({ synced, problem }) => problem !== null && (synced || phase !== "syncing"));
  const unavailable = broken.filter((informer) => informer.unavailable);
  const failing = broken.filter((informer) => !informer.unavailable);
  if (unavailable.length > 0) {
    const lead = `${number(unavailable.length)} of ${plural(informers.length, "informer")} cannot watch`;
    const detail = `${lead}, so the resources below may be out of date. For example: ${unavailable[0].problem}`;
    findings.push({ tone: "bad", text: "API server unavailable", detail });
  }
  if (failing.length > 0) {
    const detail = failing.map(({ problem }) => problem).slice(0, 3);
    findings.push({ tone: "bad", text: `${plural(failing.length, "cache")} out of date`, detail: detail.join("\n") });
  }
  if (phase !== "running") {
    const [text, tone, meaning] = PHASES[phase];
    findings.push({ tone, text, detail: `${meaning} ${reason ?? ""}`.trim() });
  } else if (reason !== null) {
    findings.push({ tone: "bad", text: "Cannot write", detail: `Nothing is reconciled, because ${reason}.` });
  }
  return findings;
}

/** What has gone wrong with single resources and keys. @type {(pipeline: Pipeline, resources: Resources) => Finding[]} */
function troubles({ controllers, informers }, { kinds }) {
  /** @param {ResourceState[]} states */
  const count = (...states) => sum(kinds, ({ counts }) => sum(states, (state) => counts[state] ?? 0));
  const [notReady, unfinished] = [count("notReady"), count("progressing", "pending", "deleting")];
  const failing = sum(controllers, (controller) => controller.failing);
  const overdue = sum(controllers, (controller) => controller.overdue);
  const undecodable = sum(informers, (informer) => informer.undecodable);
  const examples = informers.flatMap(({ kind, undecodableKeys }) =>
    undecodableKeys.map(({ key, reason }) => `${kind} ${key}: ${reason}`),
  );
  return [
    notReady > 0 && {
      tone: "bad",
      text: `${plural(notReady, "resource")} not Ready`,
      link: linkTo({ resources: "notReady" }, "resources"),
    },
    failing > 0 && {
      tone: "bad",
      text: `${plural(failing, "key")} failing`,
      link: linkTo({ keys: "failing" }, "keys"),
    },
    overdue > 0 && { tone: "warn", text: plural(overdue, "slow reconcile"), link: linkTo({ keys: "running" }, "keys") },
    undecodable > 0 && {
      tone: "warn",
      text: `${plural(undecodable, "object")} undecodable`,
      detail: examples.slice(0, 3).join("\n"),
    },
    unfinished > 0 && { tone: "info", text: `${number(unfinished)} in progress`, link: linkTo({}, "resources") },
  ].filter((finding) => finding !== false);
}

/** @param {Finding[]} findings */
export function showHeader(findings) {
  const badges = findings.map(({ tone, text, link }) => (link ? el(`a.badge.${tone}`, text, link) : badge(text, tone)));
  show(byId("health"), badges);
  document.title = `${findings[0].text} · Trimtab inspector`;
}

/** @type {(pipeline: Pipeline, resources: Resources) => Finding[]} */
export function assess(pipeline, resources) {
  const findings = [...obstacles(pipeline), ...troubles(pipeline, resources)];
  return findings.length > 0 ? findings : [{ tone: "good", text: "Healthy" }];
}

/** @type {(findings: Finding[], resources: Resources) => void} */
export function showSummary(findings, { kinds }) {
  const alerts = findings.map(
    ({ tone, text, detail }) => !!detail && el(`p.alert.${tone}`, [el("b", `${text}. `), el("span", detail)]),
  );
  show(byId("alerts"), alerts);
  const tiles = kinds.map(({ kind, counts }) => {
    const total = sum(Object.values(counts), (count) => count);
    const gravest = /** @type {ResourceState | undefined} */ (Object.keys(counts)[0]);
    const text = total === 0 ? "none" : `${number(counts.ready ?? 0)} of ${number(total)} Ready`;
    const link = linkTo({ search: `${kind}/` }, "resources");
    return el("li", [el(`a.tile.${gravest ? STATES[gravest][1] : "plain"}`, [el("b", kind), el("span", text)], link)]);
  });
  show(byId("kinds"), tiles);
}
