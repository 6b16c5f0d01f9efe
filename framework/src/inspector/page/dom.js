// Builds and updates elements. Text gets into the page here alone, through `textContent`.

/** @typedef {string | (Element | false)[]} Content */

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

/**
 * Gives an element this content. What is unchanged stays in place, and so keeps the focus and the selection.
 * @param {Element} parent
 * @param {Content} content
 */
export function show(parent, content) {
  if (typeof content === "string") {
    if (parent.childElementCount > 0 || parent.textContent !== content) parent.textContent = content;
    return;
  }
  if (parent.childElementCount === 0) parent.textContent = "";
  const children = content.filter((child) => child !== false);
  for (const extra of [...parent.children].slice(children.length)) extra.remove();
  children.forEach((wanted, position) => {
    const present = parent.children[position];
    if (!present) parent.append(wanted);
    else if (present.tagName !== wanted.tagName) present.replaceWith(wanted);
    else if (!present.isEqualNode(wanted)) {
      for (const { name } of [...present.attributes]) if (!wanted.hasAttribute(name)) present.removeAttribute(name);
      for (const { name, value } of wanted.attributes) present.setAttribute(name, value);
      show(present, wanted.childElementCount > 0 ? [...wanted.children] : (wanted.textContent ?? ""));
    }
  });
}

/** @type {(text: string, tone: string) => Element} */
export const badge = (text, tone) => el(`span.badge.${tone}`, text);

/**
 * On a narrow screen a row becomes a block, and each cell shows its column's name.
 * @param {string[]} columns
 * @param {Content[][]} rows
 */
export function table(columns, rows) {
  const names = columns.map((name) => el("th", name, { scope: "col" }));
  const cells = rows.map((row) => row.map((cell, at) => el("td", cell, { "data-column": columns[at] })));
  const body = cells.map((row) => el("tr", row));
  return el("table", [el("thead", [el("tr", names)]), el("tbody", body)]);
}
