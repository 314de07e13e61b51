// Builds and updates elements. A string is only ever a text node, so nothing that users wrote is parsed as
// markup.

export const byId = (id) => document.getElementById(id);

/** `h("p.hint", {title}, "text", child)`. Attributes are optional, and null and false are left out. */
export function h(name, ...content) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, content);
}

export const svg = (tag, ...content) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), content);

function fill(element, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on") || name === "key" || name === "stateful") element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(content));
  return element;
}

function nodes(content) {
  const given = content.flat(Infinity).filter((each) => each != null && each !== false && each !== "");
  return given.map((each) => (each instanceof Node ? each : document.createTextNode(each)));
}

/**
 * Makes `parent` look as if it held `content`, with the nodes that it has, so that a refresh keeps the focus
 * and the selection. An element with a `key` matches only the same key, and a `stateful` one is left as it
 * is.
 */
export function show(parent, ...content) {
  const focused = [...parent.children].findIndex((child) => child.contains(document.activeElement));
  const old = [...parent.childNodes];
  const keyed = new Map(old.map((node) => [node.key, node]));
  const plain = old.filter((node) => node.key === undefined);
  const wanted = new Set();
  for (const node of nodes(content)) {
    const twin = node.key === undefined ? plain.shift() : keyed.get(node.key);
    wanted.add(twin?.nodeName === node.nodeName ? update(twin, node) : node);
  }
  for (const node of old) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused >= 0 && document.activeElement === document.body) refocus(parent, focused);
}

/** The focused element has gone, so the focus goes to what took its place, or else to the heading. */
function refocus(parent, index) {
  const successor = (parent.children[index] ?? parent.lastElementChild)?.querySelector("a, button");
  (successor ?? parent.closest("section, main")?.querySelector("h1, h2"))?.focus({ preventScroll: true });
}

function update(node, model) {
  if (node instanceof Text) {
    if (node.data !== model.data) node.data = model.data;
  } else if (!node.stateful) {
    // The user decides what is `open`.
    for (const { name } of [...node.attributes])
      if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of model.attributes)
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    node.onclick = model.onclick;
    show(node, [...model.childNodes]);
  }
  return node;
}
