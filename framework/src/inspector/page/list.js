// What the two lists share: the filter by state, the count, and the links to further pages.

/** @import { List, View } from "./view.js" */
import { byId, el, show } from "./dom.js";
import { number } from "./format.js";
import { address, filterOf, linkTo, offsetOf, PAGE } from "./view.js";

/**
 * @param {List} list
 * @param {Record<string, string>} filters The label of each.
 * @param {View} view
 */
export function showFilter(list, filters, view) {
  const select = /** @type {HTMLSelectElement} */ (byId(`${list}-filter`));
  const options = Object.entries(filters).map(([value, label]) => el("option", label, { value }));
  show(select, options);
  select.value = filterOf(view, list);
}

/**
 * @param {List} list
 * @param {View} view
 * @param {{total: number, shown: number, none: string}} rows `none` is said of an empty list.
 */
export function showCount(list, view, { total, shown, none }) {
  const offset = offsetOf(view, list);
  const range = shown < total && shown > 0 ? `${number(offset + 1)} to ${number(offset + shown)} of ` : "";
  show(byId(`${list}-count`), total === 0 ? none : `${range}${number(total)}`);

  /** @type {(text: string, from: number) => Element} */
  const page = (text, from) => el("a", text, linkTo({ ...view, [`${list}From`]: `${from}` }, list));
  const isFull = Boolean(view[`${list}From`]);
  show(byId(`${list}-pages`), [
    !isFull && shown < total && page(total > PAGE ? `Show the first ${PAGE}` : `Show all ${number(total)}`, 0),
    isFull && offset > 0 && page("Previous page", Math.max(0, offset - PAGE)),
    isFull && offset + shown < total && page("Next page", offset + PAGE),
  ]);
}

/** Takes the rows away, so that those of an earlier view are not mistaken for this one's. @type {(list: List, why: string) => void} */
export function showNothing(list, why) {
  show(byId(list), []);
  show(byId(`${list}-pages`), []);
  show(byId(`${list}-count`), why);
}

/** The address of `view` with the filter that the reader has just chosen. @type {(list: List, view: View) => string} */
export function chosen(list, view) {
  const { value } = /** @type {HTMLSelectElement} */ (byId(`${list}-filter`));
  return address({ ...view, [list]: value, [`${list}From`]: "" });
}
