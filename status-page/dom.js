// Everything from the server reaches the page through textContent, so a host name can never become markup.

export const $ = (selector, parent = document) => parent.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Leaves unchanged text alone, so that a selection survives the next refresh. */
export function setText(node, text, className) {
  if (node.textContent !== String(text)) node.textContent = text;
  if (className !== undefined) node.className = className;
}

/** Gives `parent` exactly `count` children, reusing those that it has. */
export function resize(parent, count, makeChild) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append(makeChild(parent.children.length));
  return parent.children;
}

/** Fills a <dl> from [term, text, class] entries. Those without text are left out. */
export function setFacts(list, facts) {
  const shown = facts.filter(([, text]) => text);
  const nodes = resize(list, shown.length * 2, (index) => element(index % 2 ? 'dd' : 'dt'));
  for (const [index, [term, text, className = '']] of shown.entries()) {
    setText(nodes[index * 2], term);
    setText(nodes[index * 2 + 1], text, className);
  }
}
