// The inspector's JSON. `report.rs` has the same types.

/**
 * @typedef {object} Pipeline
 * @property {string} now
 * @property {"syncing" | "standby" | "catchingUp" | "running" | "stopping"} phase
 * @property {?string} reason
 * @property {Informer[]} informers
 * @property {Controller[]} controllers
 */

/**
 * @typedef {object} Informer
 * @property {string} kind
 * @property {string} resource
 * @property {string} scope
 * @property {string} form
 * @property {string[]} purposes
 * @property {boolean} synced
 * @property {boolean} served
 * @property {boolean} stale
 * @property {boolean} unavailable
 * @property {?string} problem
 * @property {number} objects
 * @property {number} events
 * @property {number} backlog
 * @property {number} relists
 * @property {number} silenceSeconds
 * @property {number} undecodable
 * @property {{key: string, reason: string}[]} undecodableKeys
 */

/**
 * @typedef {object} Controller
 * @property {string} name
 * @property {number[]} informers
 * @property {number} workers
 * @property {number} adds
 * @property {number} runs
 * @property {number} failures
 * @property {number} writes
 * @property {Record<Exclude<State["state"], "idle">, number>} counts
 * @property {number} failing
 * @property {number} overdue
 * @property {number} waitingGroups
 * @property {{name: ?string, waiting: number, running: number, limited: boolean}[]} groups
 * @property {Key[]} keys
 */

/**
 * @typedef {"notReady" | "deleting" | "progressing" | "pending" | "paused" | "ready"} ResourceState
 * @typedef {{kind: string, counts: Partial<Record<ResourceState, number>>}} KindSummary The gravest state comes first.
 * @typedef {{now: string, kinds: KindSummary[], total: number, resources: Resource[]}} Resources
 */

/**
 * @typedef {object} Resource
 * @property {string} name
 * @property {string} controller
 * @property {ResourceState} state
 * @property {?string} reason
 * @property {?string} message
 * @property {?string} since
 * @property {number} failingKeys
 * @property {?Key} failing
 */

/**
 * @typedef {{state: "running", since: string, cause: string, again: boolean}
 *   | {state: "parked", since: string, cause: string, reason: string}
 *   | {state: "waiting", since: ?string, cause: string, priority: number}
 *   | {state: "backingOff", until: string}
 *   | {state: "scheduled", until: string, cause: string}
 *   | {state: "givenUp"}
 *   | {state: "idle"}} State
 * @typedef {State & {controller: string, key: string, failures: number, resources: string[], runs: Reconcile[]}} Key
 * @typedef {{now: string, total: number, keys: Key[]}} Keys
 */

/**
 * @typedef {{result: "done"}
 *   | {result: "requeued", afterSeconds: number}
 *   | {result: "failed", error: string, terminal: boolean}} Outcome
 * @typedef {{verb: string, outside?: true, object: string, error: ?string}} Write
 * @typedef {Outcome & {id: string, started: string, cause: string, waitSeconds: number, parkedSeconds: number,
 *   seconds: number, writeCount: number, callCount: number, writes: Write[]}} Reconcile
 */

const TIMEOUT_SECONDS = 5;

/** @type {(path: string, cancelled: AbortSignal) => Promise<any>} */
async function get(path, cancelled) {
  const late = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const response = await fetch(path, { signal: AbortSignal.any([cancelled, late]) }).catch(() => {
    throw new Error(late.aborted ? `no answer in ${TIMEOUT_SECONDS} s` : "it has stopped, or the port-forward has");
  });
  if (!response.ok) throw new Error(`it answered ${response.status}`);
  return response.json();
}

/** @type {(signal: AbortSignal) => Promise<Pipeline>} */
export const getPipeline = (signal) => get("api/pipeline", signal);

/** @type {(query: Record<string, string>, signal: AbortSignal) => Promise<Resources>} */
export const getResources = (query, signal) => get(`api/resources?${new URLSearchParams(query)}`, signal);

/** @type {(query: Record<string, string>, signal: AbortSignal) => Promise<Keys>} */
export const getKeys = (query, signal) => get(`api/keys?${new URLSearchParams(query)}`, signal);
