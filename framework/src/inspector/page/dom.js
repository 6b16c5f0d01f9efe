// Builds and updates elements. Text gets into the page here alone, through `textContent`.

/** @typedef {string | (Element | false)[]} Content */
/** @typedef {{id: string, cells: Content[]}} Row */

/**
 * @param {string} selector A tag and its classes, as in `span.badge.good`.
 * @param {Content} content
 * @param {Record<string, string>} attributes
 */
export function el(selector, content = [], attributes = {}) {
  const [tag, ...classes] = selector.split(".");
  const element =
    tag === "path" ? document.createElementNS(byId("wires").namespaceURI, tag) : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (typeof content === "string") element.textContent = content;
  else element.append(...content.filter((child) => child !== false));
  return element;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** What makes two elements the same one. A row keeps its `data-id` and a link its address. @param {Element} element */
const identity = (element) => `${element.tagName} ${element.getAttribute("data-id") ?? element.getAttribute("href")}`;

/**
 * Gives an element this content. An element that is still wanted is kept, even if it moves, so the focus stays on the
 * link that the reader chose.
 * @param {Element} parent
 * @param {Content} content
 */
export function show(parent, content) {
  const focused = document.activeElement;
  update(parent, content);
  // Moving an element takes its focus away.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @type {(parent: Element, content: Content) => void} */
function update(parent, content) {
  if (typeof content === "string") {
    if (parent.childElementCount > 0 || parent.textContent !== content) parent.textContent = content;
    return;
  }
  if (parent.childElementCount === 0) parent.textContent = "";
  const unused = Map.groupBy([...parent.children], identity);
  const wanted = content.filter((child) => child !== false);
  const children = wanted.map((child) => {
    const present = unused.get(identity(child))?.shift();
    if (present && !present.isEqualNode(child)) {
      for (const { name } of [...present.attributes]) if (!child.hasAttribute(name)) present.removeAttribute(name);
      for (const { name, value } of child.attributes) present.setAttribute(name, value);
      update(present, child.childElementCount > 0 ? [...child.children] : (child.textContent ?? ""));
    }
    return present ?? child;
  });
  for (const extra of [...unused.values()].flat()) extra.remove();
  children.forEach((child, position) => {
    if (parent.children[position] !== child) parent.insertBefore(child, parent.children[position] ?? null);
  });
}

/** @type {(text: string, tone: string) => Element} */
export const badge = (text, tone) => el(`span.badge.${tone}`, text);

/**
 * On a narrow screen a row becomes a block, and each cell shows its column's name.
 * @param {string[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  const names = columns.map((name) => el("th", name, { scope: "col" }));
  const body = rows.map(({ id, cells }) => {
    const row = cells.map((cell, at) => el("td", cell, { "data-column": columns[at] }));
    return el("tr", row, { "data-id": id });
  });
  return el("table", [el("thead", [el("tr", names)]), el("tbody", body)]);
}
