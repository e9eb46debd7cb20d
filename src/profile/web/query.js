// One query: first the answer to "why was this slow?", then the evidence.

const stateBadge = (query) => html(`span.state.${query.state}`, {}, query.state);

function summaryPanel(query, plans, view) {
  const operators = plans.flatMap((plan) => plan.operators);
  const busyMs = sum(query.timeline, ([, , start, end]) => end - start);
  const memory = most(operators, (node) => node.memory);
  const fact = (name, value, title) => value && html("div", { title }, html("dt", {}, name), html("dd", {}, value));
  const isLong = query.text && (query.text.length > 600 || query.text.split("\n").length > 6);
  return html("section", {},
    html("div.row", {}, html("h1", {}, `Query ${query.number}`), stateBadge(query), html("span.soft.grow", {}, query.label),
      isLong && html("button", { onclick: () => view.change({ showsText: !view.showsText }) }, view.showsText ? "Less SQL" : "All the SQL"),
      cancelButton(query), html("a", { href: "#all" }, "All queries")),
    html("dl.facts", {},
      fact("Time", timeText(query.ms)),
      query.state === "running" && html("div", {}, html("dt", {}, "Progress"), html("dd", {}, percent(query.progress), meter(query.progress))),
      fact("Planning", busyMs && timeText(planningMs(query)), "With listing files and reading their schemas"),
      fact("Rows", query.state === "finished" && query.rows !== undefined && exact(query.rows)),
      fact("Threads busy", busyMs && `${(busyMs / query.ms).toFixed(1)} of ${query.threads}`, "On average"),
      fact("Most memory", memory && bytesText(memory), "Held by one operator"),
      fact("Spilled", query.spilled && bytesText(query.spilled)),
      fact("Started", clockText(query))),
    query.text && html("pre.sql", {}, isLong && !view.showsText ? `${query.text.replace(/\s+/g, " ").slice(0, 500)} …` : query.text.trim()));
}

function costsPanel(plan, view) {
  const slowest = plan.operators.filter((node) => node.ms > plan.ms / 50).sort((a, b) => b.ms - a.ms).slice(0, 5);
  return slowest.length && panel("Where the time went", html("span.soft", {}, "Summed over threads"),
    html("table.costs", {}, slowest.map((node) => html("tr", {},
      html("td.wide.clip", {}, operatorLink(node, view)),
      html("td", {}, meter(node.ms / plan.ms, node.kind)),
      html("td.number", {}, percent(node.ms / plan.ms)),
      html("td.number.soft", {}, timeText(node.ms))))));
}

function advicePanel(query, plan, view) {
  const notes = plan.operators.flatMap((node) =>
    (node.advice || []).map((text) => html("div.advice", {}, sentence(text), html("div.clip", {}, operatorLink(node, view)))));
  const planning = planningMs(query);
  if (query.state === "finished" && planning > 500 && planning > query.ms / 2)
    notes.push(html("div.advice", {}, "Most of the time passed before the plan ran, in listing files, finding their " +
      "schemas and planning. A schema given for CSV or JSON spares a pass over the files."));
  return notes.length && panel("Advice", null, notes);
}

const runChooser = (plans, run, view) => plans.length > 1 && html("div.row", {},
  html("span.soft", {}, `This statement ran ${plans.length} plans:`),
  plans.map((plan, index) => html(index === run ? "button.chosen" : "button",
    { onclick: () => view.change({ run: index, place: null, zoom: null }) }, `${index + 1} (${timeText(plan.ms)})`)));

// Returns the panels, and what to call once they are in the document.
function queryView(query, view) {
  const plans = query.runs.map((run) => linkPlan(run.final));
  const panels = [
    summaryPanel(query, plans, view),
    query.state === "failed" && html("section.error", {}, html("div.row", {}, html("h2", {}, query.errorClass)), html("pre", {}, query.error)),
  ];
  if (!plans.length) {
    const reason = query.state === "running" ? "Waiting for the plan…" : "This statement ran no plan.";
    return { panels: [...panels, query.state !== "failed" && html("p.soft", {}, reason)] };
  }
  const longest = plans.findIndex((plan) => plan.ms === most(plans, (other) => other.ms));
  const run = view.run ?? (query.state === "running" ? plans.length - 1 : longest);
  const plan = plans[run];
  const graph = planPanel(plan, view);
  panels.push(
    runChooser(plans, run, view),
    html("div.pair", {}, costsPanel(plan, view), advicePanel(query, plan, view)),
    query.runs[run].isCut && html("p.warn", {}, `The plan is longer than the ${exact(plan.nodes.length)} lines that are kept.`),
    graph.element,
    timelinePanel(query, plans, view),
    partitionsPanel(plan, query.threads, view),
    changesPanel(plan, linkPlan(query.runs[run].initial), view),
    scansPanel(plan, view));
  return { panels, settle: graph.settle };
}
