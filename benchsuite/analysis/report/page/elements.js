// Making elements. Users' text only ever goes into the page through here, as text nodes.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(child => child !== null));
  return node;
}

function shape(tag, attributes = {}) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function byId(id) {
  return document.getElementById(id);
}

function button(text, onclick, className = "") {
  return element("button", { type: "button", onclick, className }, text);
}

function caption(text = "") {
  return element("p", { className: "caption" }, text);
}

function swatch(color) {
  const node = element("span", { className: "swatch" });
  node.style.background = color;
  return node;
}

function unique(values) {
  return [...new Set(values)];
}
