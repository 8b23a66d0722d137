// Words and names come from users, so they reach the page only as textContent or canvas text.

export const byId = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** Touches the element only to change it, so that a screen reader does not repeat itself. */
export function write(target, text, className = target.className) {
  if (target.textContent !== text) target.textContent = text;
  if (target.className !== className) target.className = className;
}

export const clock = (unixSeconds) => new Date(unixSeconds * 1000).toLocaleTimeString();
