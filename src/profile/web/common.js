// Elements, numbers, and the plan as the other parts use it. All text enters the page through text nodes.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child));
  return element;
}

// html("td.number.soft", {title: "..."}, children...)
function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes.filter((name) => name));
  return element;
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sum = (items, valueOf) => items.reduce((total, item) => total + (valueOf(item) || 0), 0);
const most = (items, valueOf) => items.reduce((top, item) => Math.max(top, valueOf(item) || 0), 0);
const exact = (count) => count.toLocaleString("en-US");
const plural = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
const rounded = (value) => String(Number(value.toPrecision(3)));
const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return rounded(value) + units[unit];
}

const countText = (count) => scaled(count, 1000, ["", "K", "M", "B", "T"]);
const bytesText = (bytes) => scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);

function timeText(ms) {
  if (ms < 1) return `${Number(ms.toFixed(2))} ms`;
  if (ms < 60000) return scaled(ms, 1000, [" ms", " s"]);
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

const meter = (share, kind = "") =>
  html(`span.meter.${kind}`, {}, html("i", { style: `width:${100 * Math.min(share || 0, 1)}%` }));
const legend = (entries) => entries.map(([kind, text]) => html(`span.key.${kind}`, {}, text));
const panel = (title, extras, ...body) =>
  html("section", {}, html("div.row", {}, html("h2", {}, title), extras), body);
const table = (headings, rows) =>
  html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));

// Column identities such as #12L are left out, except inside quotes.
const withoutIds = (text) => text.replace(/('[^']*')|#\d+L?/g, (match, quoted) => quoted || "");

const withoutCasts = (text) => text.replace(/cast\((\w+) as \w+\)/g, "$1");

// Counts in the engine's sentences get separators. Keys and other values stay as they are.
const sentence = (text) => text.replace(/\b\d{5,}(?= (rows|keys|more|pairs|groups|of )|\.$)/g, (digits) => exact(BigInt(digits)));

function shortTable(name) {
  const parts = name.replace(/`/g, "").split("/").filter((part) => part && !part.startsWith("*"));
  return (parts.pop() || name).replace(/^(spark_catalog\.)?(default\.)?|\.parquet$/g, "");
}

// The few words that tell an operator from others of its name.
function gist(node) {
  const rest = withoutIds(node.line.slice(node.name.length)).replace("(skew=true)", "").trim();
  const part = (pattern) => rest.match(pattern)?.slice(1) || [];
  if (node.table) return part(/DataFilters: \[(.*)\], PartitionFilters: \[(.*)\], Location/).filter((text) => text).join(", ");
  if (node.kind === "aggregate") {
    const [keys, functions] = part(/^\(keys=\[(.*)\], functions=\[(.*)\]\)$/);
    return keys ? `by ${keys.replace(/key_code\(([^()]*)\)/g, "$1")}` : functions || rest;
  }
  const [left, right, type] = node.kind === "join" ? part(/^\[(.+?)\], \[(.+?)\], (\w+)/).map(withoutCasts) : [];
  if (left) return `${type === "Inner" ? "" : `${type}: `}${left === right ? `on ${left}` : `${left} = ${right}`}`;
  const [limit, order] = part(/^\(limit=(\d+), orderBy=\[(.*)\]\)$/);
  const text = limit ? `first ${limit} by ${order}` : rest.replace(/^\[(.*)\](, \w+, 0)?$/, "$1");
  return text.replace(/ ASC NULLS FIRST|(?<= DESC) NULLS LAST/g, "");
}

// Links the flat list of lines into a tree. The operators are the lines that were measured; those between them, such as
// exchanges, become the `passage` of the operator below. An operator's `inputs` skip them.
function linkPlan(lines) {
  const nodes = lines.map((line, place) => ({ ...line, place, children: [], inputs: [], passage: [] }));
  for (const node of nodes) {
    node.name = node.line.match(/^\w*/)[0];
    node.gist = gist(node);
    node.title = node.table ? `Scan ${shortTable(node.table)}` : node.name;
    let above = nodes[node.parent];
    above?.children.push(node);
    if (!node.kind) continue;
    for (; above && !above.kind; above = nodes[above.parent]) node.passage.push(above);
    node.consumer = above;
    above?.inputs.push(node);
  }
  const operators = nodes.filter((node) => node.kind);
  return { nodes, operators, ms: sum(operators, (node) => node.ms) };
}

const fullTitle = (node) => (node.table || !node.gist ? node.title : `${node.title} ${node.gist}`);
