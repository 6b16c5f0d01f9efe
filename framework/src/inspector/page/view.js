// What the reader has asked to see. It is kept in the URL's fragment, so Back works and a view can be passed on.

/** @typedef {"resources" | "keys"} List */

/**
 * `resources` and `keys` filter a list by state. `resourcesFrom` and `keysFrom` open it in full, at that position.
 * @typedef {Partial<Record<"search" | List | `${List}From`, string>>} View
 */

/** A list shows this many rows until it is opened in full, and then a page of the second size. */
export const [PREVIEW, PAGE] = [10, 200];

/** @returns {View} */
export const viewInAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {View} view */
export const address = (view) => `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;

/** Without a choice, a search covers every state, and no search lists the trouble. @type {(view: View, list: List) => string} */
export const filterOf = (view, list) => view[list] || (view.search?.trim() ? "all" : "trouble");

/** @type {(view: View, list: List) => number} */
export const offsetOf = (view, list) => Math.max(0, Number.parseInt(view[`${list}From`] ?? "", 10) || 0);

/** The parameters of the request for a list. @type {(view: View, list: List) => Record<string, string>} */
export const queryOf = (view, list) => ({
  search: view.search ?? "",
  state: filterOf(view, list),
  offset: `${offsetOf(view, list)}`,
  limit: `${view[`${list}From`] ? PAGE : PREVIEW}`,
});

/** The attributes of a link to a view. Following it scrolls to `list`. @type {(view: View, list: List) => Record<string, string>} */
export const linkTo = (view, list) => ({ href: address(view), "data-list": list });

/** A search for exactly this name. One that was cut short is found by its beginning. @param {string} name */
export const exactly = (name) => ({ search: name.endsWith("…") ? name.slice(0, -1) : `"${name}"` });
