// The diagram from informers through queues to workers, and the table of informers.

/** @import { Controller, Informer, Pipeline } from "./api.js" */
import { badge, byId, el, show, table } from "./dom.js";
import { between, duration, number, plural } from "./format.js";
import { STATES } from "./keys.js";
import { linkTo } from "./view.js";

/** Its condition's name and tone. @type {(informer: Informer) => [string, string]} */
function health({ synced, served, stale, problem, undecodable }) {
  if (!synced) return ["not synced", "warn"];
  if (stale) return ["stale", "bad"];
  if (problem) return ["failing", "bad"];
  if (!served) return ["not served", "plain"];
  return undecodable > 0 ? [`${number(undecodable)} undecodable`, "warn"] : ["synced", "good"];
}

/** What it is for, and what it holds. @param {Informer} informer */
function purpose({ purposes, form, scope }) {
  const byRole = Map.groupBy(purposes, (text) => text.split(" by ")[0]);
  const uses = [...byRole].map(([role, texts]) => texts.join(", ").replaceAll(`, ${role} by `, ", "));
  return [uses.join("; "), form, scope === "all" ? "" : scope].filter((part) => part).join(" · ");
}

/** @type {(informer: Informer, rate: number) => Element} */
function source(informer, rate) {
  const [condition, tone] = health(informer);
  const name = [
    el("b", `${informer.kind} `),
    tone !== "good" && badge(condition, tone),
    el("span.dim", ` ${purpose(informer)}`),
  ];
  return el(`li.source.${tone}`, [
    el("span.name", name, { title: purpose(informer) }),
    el("span", number(informer.objects)),
    el(rate > 0 ? "span.rate.live" : "span.rate", `${number(rate)}/s`),
  ]);
}

/** The groups that wait for their turns in a fair queue. @param {Controller} controller */
function waitingGroups({ groups, waitingGroups: total }) {
  if (groups.every(({ name }) => name === null)) return false;
  const items = groups.map(({ name, waiting, running, limited }) => {
    const notes = [`${number(waiting)} waiting`, running > 0 && `${number(running)} running`, limited && "limited"];
    const why = "Its reconciles fail or are slow, so it gets fewer workers";
    const content = [el("b", name ?? "No group"), el("span", ` ${notes.filter((note) => note).join(", ")}`)];
    return el(limited ? "li.warn" : "li", content, limited ? { title: why } : {});
  });
  const more = total > groups.length && el("li", `and ${number(total - groups.length)} more`);
  return el("ul.groups", [el("li.dim", "Groups that take turns:"), ...items, more]);
}

/**
 * @param {Controller} controller
 * @param {(total: "adds" | "runs" | "writes" | "failures") => number} rate
 * @param {Informer[]} informers
 */
function lane(controller, rate, informers) {
  const { counts, workers } = controller;
  const states = /** @type {const} */ (["waiting", "backingOff", "parked", "scheduled"]);
  const figures = states.map((state) => {
    const [name, tone] = STATES[state];
    const figure = [el("b", number(counts[state])), el("span", name)];
    return counts[state] > 0 ? el(`a.${tone}`, figure, linkTo({ keys: state }, "keys")) : el("span", figure);
  });
  const totals = /** @type {const} */ (["adds", "runs", "writes", "failures"]).map((total) =>
    el("span", [
      el("span", plural(controller[total], total === "runs" ? "reconcile" : total.slice(0, -1))),
      el(rate(total) > 0 ? "span.live" : "span", ` ${number(rate(total))}/s`),
    ]),
  );
  const busy = { value: `${counts.running}`, max: `${workers}`, "aria-label": `Busy workers of ${controller.name}` };
  const kinds = new Set(controller.informers.map((position) => informers[position].kind));
  return el("li.card.lane", [
    el("h4", [
      el("span", `${controller.name} `),
      controller.failing > 0 && badge(`${number(controller.failing)} failing`, "bad"),
      counts.givenUp > 0 && badge(`${number(counts.givenUp)} given up`, "bad"),
    ]),
    el("p.fed.dim", `From ${[...kinds].join(", ")}`),
    el("div.stages", [
      el("div.queue", figures),
      el(rate("runs") > 0 ? "span.arrow.live" : "span.arrow", "→", { "aria-hidden": "true" }),
      el("div.workers", [
        el("b", `${number(counts.running)} of ${number(workers)}`),
        el("progress", [], busy),
        el("span.dim", "workers busy"),
      ]),
    ]),
    waitingGroups(controller),
    el("p.totals.dim", totals),
  ]);
}

/**
 * Joins each informer to the queues that it feeds, wherever the layout has put them.
 * @type {(controllers: Controller[], order: number[], rates: number[]) => void}
 */
function drawWires(controllers, order, rates) {
  const frame = byId("wires").getBoundingClientRect();
  const wires = controllers.flatMap((controller, row) => {
    const to = byId("controllers").children[row].getBoundingClientRect();
    return controller.informers.map((position) => {
      const from = byId("sources").children[order.indexOf(position)].getBoundingClientRect();
      const [x1, x2] = [from.right - frame.left, to.left - frame.left];
      const [y1, y2] = [from, to].map((box) => box.top + box.height / 2 - frame.top);
      const bend = (x1 + x2) / 2;
      return el(rates[position] > 0 ? "path.live" : "path", [], {
        d: `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}`,
      });
    });
  });
  show(byId("wires"), wires);
}

/** @param {Informer} informer */
function informerRow(informer) {
  const { problem, undecodable, undecodableKeys } = informer;
  const unlisted = undecodable - undecodableKeys.length;
  const condition = [
    badge(...health(informer)),
    problem !== null && el("p.error", problem),
    ...undecodableKeys.map(({ key, reason }) => el("p.error", `${key}: ${reason}`)),
    unlisted > 0 && el("p.dim", `and ${number(unlisted)} more`),
  ];
  const names = [el("b", informer.kind), el("span.dim", ` ${informer.resource}`), el("p.dim", purpose(informer))];
  const counts = [informer.objects, informer.events, informer.backlog, informer.relists].map(number);
  return { id: informer.resource, cells: [names, condition, ...counts, `${duration(informer.silenceSeconds)} ago`] };
}

/** Rates are those since `before`. @type {(pipeline: Pipeline, before: Pipeline) => void} */
export function showPipeline({ now, informers, controllers }, before) {
  const seconds = between(before.now, now);
  /** @type {(total: number, earlier?: number) => number} */
  const rate = (total, earlier = total) => (seconds > 0 ? Math.max(0, total - earlier) / seconds : 0);
  const earlier = before.informers.length === informers.length ? before.informers : informers;
  const rates = informers.map((informer, at) => rate(informer.events, earlier[at].events));
  // Few wires cross if each informer is level with the queues that it feeds.
  const levels = informers.map((_, at) => {
    const rows = controllers.flatMap((controller, row) => (controller.informers.includes(at) ? [row] : []));
    return rows.length > 0 ? rows.reduce((sum, row) => sum + row) / rows.length : controllers.length;
  });
  const order = [...informers.keys()].sort((a, b) => levels[a] - levels[b]);
  const sources = order.map((at) => source(informers[at], rates[at]));
  const lanes = controllers.map((controller, at) =>
    lane(controller, (total) => rate(controller[total], before.controllers[at]?.[total]), informers),
  );
  show(byId("sources"), sources);
  show(byId("controllers"), lanes);
  drawWires(controllers, order, rates);
  const columns = ["Informer", "State", "Objects", "Events", "Backlog", "Relists", "Last heard"];
  show(byId("informers"), [table(columns, informers.map(informerRow))]);
}
