// Numbers and times, as people read them.

/** @param {number} value */
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.001) return `${Math.round(seconds * 1e6)} µs`;
  if (seconds < 1) return `${number(seconds * 1000)} ms`;
  if (seconds < 120) return `${number(seconds)} s`;
  return seconds < 7200 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

/** @type {(from: string, to: string) => number} */
export const between = (from, to) => Math.max(0, Date.parse(to) - Date.parse(from)) / 1000;

/** @param {string} time */
export const clock = (time) => new Date(time).toLocaleTimeString("en", { hourCycle: "h23" });
