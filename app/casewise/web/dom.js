// Strings only ever become text nodes, so nothing that a user wrote can become markup.
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  return fill(made, ...children);
}

// Lets a long name such as seborrheic_keratosis wrap at its underscores.
function breakable(child) {
  if (typeof child !== "string") return child;
  return child.split(/(?<=_)/).flatMap((part, place) => (place ? [document.createElement("wbr"), part] : part));
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat().filter(Boolean).flatMap(breakable));
  return parent;
}

export const byId = (id) => document.getElementById(id);

export function figure(value) {
  if (typeof value !== "number") return value ?? "missing";
  return value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 1 } : { maximumSignificantDigits: 3 });
}

export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return share < 1 - 1e-9 && share >= 0.995 ? ">99%" : `${Math.round(share * 100)}%`;
}

export const largestFirst = (values) => Object.entries(values).sort((a, b) => b[1] - a[1]);

// A mark from one share of a track's width to another.
export function span(kind, from, to) {
  const mark = element("span", { class: kind });
  mark.style.left = `${100 * from}%`;
  mark.style.width = `${100 * (to - from)}%`;
  return mark;
}

export const track = (...marks) => element("span", { class: "track", "aria-hidden": "true" }, ...marks);

export function section(title, meaning, ...content) {
  return element("section", {}, element("h2", {}, title), element("p", { class: "quiet" }, meaning), ...content);
}

// The first few items, and a button that shows the rest.
export function firstOf(list, items, count, make, noun) {
  fill(list, items.slice(0, count).map(make));
  if (items.length <= count) return [list];
  const more = element("button", { type: "button", class: "link more" }, `Show all ${items.length} ${noun}`);
  more.addEventListener("click", () => {
    list.append(...items.slice(count).map(make));
    list.children[count].tabIndex = -1;
    list.children[count].focus();
    more.remove();
  });
  return [list, more];
}
