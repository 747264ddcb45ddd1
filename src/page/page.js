// What every page needs. Text enters a page only as text nodes, never as markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = id => document.getElementById(id);

function fill(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes))
        node.setAttribute(name, value);
    node.append(...children);
    return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

const count = value => value.toLocaleString("en-US");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

function scaled(value, units, factor, digits) {
    let unit = 0;
    for (; value >= factor && unit < units.length - 1; unit++)
        value /= factor;
    return `${digits && unit ? value.toFixed(digits) : +value.toFixed(2)} ${units[unit]}`;
}

const size = (bytes, digits = 2) => scaled(bytes, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"], 1024, digits);
const replaceBody = (id, ...nodes) => byId(id).replaceChildren(byId(id).firstElementChild, ...nodes);
const figure = (name, value, note, kind = "") =>
    html("div", {class: "figure"}, name, html("b", {class: kind}, value), html("small", {}, note));

// The first `names` columns hold text that may be long.
function table(headings, rows, names = 0) {
    const row = (tag, cells) =>
        html("tr", {}, ...cells.map((cell, i) => html(tag, i < names ? {class: "name"} : {}, cell)));
    return html("div", {class: "scroll"},
                html("table", {}, row("th", headings), ...rows.map(cells => row("td", cells))));
}

function share(part, whole) {
    const percent = whole ? 100 * part / whole : 0;
    return html("span", {}, `${percent.toFixed(1)}%`,
                html("span", {class: "meter"}, html("span", {style: `width:${percent}%`})));
}
