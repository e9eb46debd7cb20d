// The list of queries, and the way from the address to what is shown. A saved page carries its history; a served one
// asks for it again and again.

const POLL_MS = 500;
const saved = JSON.parse(document.getElementById("history")?.textContent || "null");
const token = new URLSearchParams(location.search).get("token");
const list = { order: "number", words: "" };
let view = {};
let shownJson = null;
let isPressed = false;

async function ask(path, method = "GET") {
  const response = await fetch(path, { method, headers: { Authorization: `Bearer ${token}` } });
  if (response.status === 404) return "null";
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

const clockText = (query) => new Date(query.started).toLocaleTimeString([], { hour12: false });

const cancelButton = (query) => !saved && query.state === "running" && html("button.cancel", {
  onclick: (event) => {
    event.stopPropagation();
    event.target.textContent = "Cancelling…";
    ask(`queries/${query.number}/cancel`, "POST").then(refresh, showLost);
  },
}, "Cancel");

function queryRow(query, longestMs) {
  const text = query.text?.slice(0, 300).replace(/\s+/g, " ");
  return html("tr.opens", { onclick: () => (location.hash = query.number) },
    html("td.number", {}, html("a", { href: `#${query.number}` }, String(query.number))),
    html("td", {}, stateBadge(query)),
    html("td.wide", {}, html("div.clip.code", {}, text || query.label),
      html("div.clip.soft", {}, text && query.label, query.state === "failed" && html("span.failed", {}, ` ${query.errorClass}`))),
    html("td.number", {}, cancelButton(query), query.adviceCount && html("span.tag", {}, "advice"), " ", query.spilled && html("span.tag", {}, "spilled")),
    html("td.number.optional", {}, query.state === "running" ? `${percent(query.progress)} done` : query.state === "finished" && query.rows !== undefined && exact(query.rows)),
    html("td.number", {}, timeText(query.ms), meter(query.ms / longestMs)),
    html("td.number.soft.optional", {}, clockText(query)));
}

function queryTable(history) {
  const isRunning = (query) => query.state === "running";
  const queries = history.queries
    .filter((query) => `${query.text || ""} ${query.label || ""} ${query.state}`.toLowerCase().includes(list.words.toLowerCase()))
    .sort((a, b) => isRunning(b) - isRunning(a) || b[list.order] - a[list.order]);
  if (!queries.length) return html("p.soft", {}, history.queries.length ? "No query matches." : saved ? "No query ran." : "No query has run yet. Each appears here as it starts.");
  const sorter = (name, order) => html("th.number", {}, html(list.order === order ? "button.link.chosen" : "button.link",
    { title: "Sort by this", onclick: () => { list.order = order; showList(history); } }, list.order === order ? `${name} ↓` : name));
  const longestMs = most(queries, (query) => query.ms);
  return table(
    [sorter("#", "number"), html("th", {}, "State"), html("th", {}, "Query"), html("th"), html("th.number.optional", {}, "Rows"), sorter("Time", "ms"), html("th.number.optional", {}, "Started")],
    queries.map((query) => queryRow(query, longestMs)));
}

// The search box stays in place, so that typing outlasts a refresh.
function showList(history) {
  list.history = history;
  if (!document.getElementById("queries")) {
    const oninput = (event) => { list.words = event.target.value; showList(list.history); };
    document.getElementById("view").replaceChildren(panel("Queries",
      [html("span.soft.grow", { id: "counts" }), html("input", { type: "search", placeholder: "Search", "aria-label": "Search", value: list.words, oninput })],
      html("div", { id: "queries" })));
  }
  const counts = ["running", "finished", "failed", "cancelled"]
    .map((state) => [history.queries.filter((query) => query.state === state).length, state]).concat([[history.dropped, "older ones not kept"]]);
  document.getElementById("counts").textContent = counts.filter(([count]) => count).map(([count, name]) => `${exact(count)} ${name}`).join(", ");
  document.getElementById("queries").replaceChildren(queryTable(history));
}

function showQuery(query) {
  const main = document.getElementById("view");
  const scrolled = () => [...main.querySelectorAll("[data-scroll]")];
  const offsets = new Map(scrolled().map((element) => [element.dataset.scroll, [element.scrollLeft, element.scrollTop]]));
  view.change = (changes) => { Object.assign(view, changes); showQuery(query); };
  view.isOver = query.state !== "running";
  const keepsPlace = Boolean(view.zoom);
  const { panels, settle } = queryView(query, view);
  main.replaceChildren(html("div.stack", {}, panels));
  settle?.();
  if (keepsPlace) for (const element of scrolled()) element.scrollTo(...(offsets.get(element.dataset.scroll) || [0, 0]));
}

function showStatus(text, isLost) {
  document.getElementById("status").textContent = text;
  document.getElementById("status").classList.toggle("lost", isLost);
}

const showLost = () => showStatus("The server has ended or does not answer. This is what it last said.", true);

function show(number, data) {
  if (!number) showList(data);
  else if (data) showQuery(data);
  else document.getElementById("view").replaceChildren(html("p", {}, `Query ${number} is not in the history. `, html("a", { href: "#all" }, "All queries")));
}

// A saved page with one query that ran a plan opens on it.
function wantedNumber() {
  const planned = saved && !location.hash ? saved.queries.filter((query) => query.runs.length || query.state === "failed") : [];
  return planned.length === 1 ? planned[0].number : Number(location.hash.slice(1)) || 0;
}

async function refresh() {
  const number = wantedNumber();
  if (saved) return show(number, number ? saved.queries.find((query) => query.number === number) : saved);
  const json = await ask(number ? `queries/${number}` : "queries").catch(showLost);
  if (!json || number !== wantedNumber()) return;
  showStatus("Live", false);
  // An element that is replaced between press and release loses the click.
  if (json !== shownJson && !isPressed) show(number, JSON.parse((shownJson = json)));
}

async function poll() {
  try {
    if (!document.hidden && !view.isOver) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

const darkness = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () => document.documentElement.classList.toggle("dark", darkness.matches);
followSystem();
darkness.addEventListener("change", followSystem);
document.getElementById("theme").addEventListener("click", () => document.documentElement.classList.toggle("dark"));
addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(name, () => (isPressed = false));
addEventListener("hashchange", () => { view = {}; shownJson = null; scrollTo(0, 0); refresh(); });
if (saved) showStatus(`Saved by miter ${saved.version}, with a memory budget of ${bytesText(saved.memoryLimit)}`, false);
refresh();
if (!saved) setTimeout(poll, POLL_MS);
