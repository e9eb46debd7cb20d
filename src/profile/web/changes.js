// The initial plan beside the final one, and why they differ.

// The notes that tell of a change of plan, by their first words.
const DECISION = /^(Switched|Swapped|Planned|Coalesced|Split|Partitioned|Did not run|Merged the files|Ordered the)/;

// Only joins and the lines around them change. Conditions are left out, as the values of subqueries fill them in.
function identity(node) {
  const line = withoutIds(node.line);
  if (node.kind === "join") return `${node.name} ${line.match(/\[.*?\], \[.*?\]/)} ${line.match(/Build(Left|Right)/)}`;
  if (node.name === "QueryStage") return node.name;
  return node.kind || node.name === "Subquery" ? null : line;
}

// Rows that are used twice are computed once, but the initial plan spells out each use.
function withoutRepeats(plan) {
  const [spelt, repeats] = [new Set(), new Set()];
  return plan.nodes.filter((node) => {
    const isInRepeat = repeats.has(node.parent);
    const isShared = !isInRepeat && node.name === "CTERelationRef" && node.children.length;
    if (isInRepeat || (isShared && spelt.has(node.line))) repeats.add(node.place);
    if (isShared) spelt.add(node.line);
    return !isInRepeat;
  });
}

function linesMissingFrom(plan, other) {
  const counts = new Map();
  for (const key of withoutRepeats(other).map(identity)) counts.set(key, (counts.get(key) || 0) + 1);
  return new Set(withoutRepeats(plan).filter((node) => {
    const key = identity(node);
    counts.set(key, (counts.get(key) || 0) - 1);
    return key && counts.get(key) < 0;
  }));
}

function planTree(title, plan, changed) {
  const prefixes = [];
  const line = (node) => {
    const isLast = node.parent < 0 || plan.nodes[node.parent].children.at(-1) === node;
    const above = prefixes[node.parent] ?? "";
    prefixes[node.place] = node.parent < 0 ? "" : above + (isLast ? "  " : "│ ");
    return html(changed.has(node) ? "div.changed" : "div", { title: node.line },
      html("span.branch", {}, node.parent >= 0 && above + (isLast ? "└ " : "├ ")),
      node.title, html("span.soft", {}, ` ${node.kind === "join" ? withoutIds(node.line.slice(node.name.length)).trim() : node.gist}`.slice(0, 120)));
  };
  return html("div", {}, html("h3", {}, title), html("div.tree.code", { "data-scroll": title }, withoutRepeats(plan).map(line)));
}

function changesPanel(plan, initial, view) {
  const [gone, added] = [linesMissingFrom(initial, plan), linesMissingFrom(plan, initial)];
  const reasons = plan.operators.flatMap((node) => {
    const decisions = node.notes?.filter((note) => DECISION.test(note)) || [];
    const notes = decisions.length || !added.has(node) ? decisions : node.notes?.slice(0, 1) || [];
    return notes.map((note) => html("li", {}, operatorLink(node, view), `: ${sentence(note)}`));
  });
  const hasChanged = reasons.length || gone.size || added.size;
  const isOpen = view.showsPlans ?? hasChanged;
  return panel("Initial and final plan", [
    html("span.soft.grow", {}, hasChanged ? "What miter changed once it had measured the rows." : "The plan ran as it was first made."),
    html("button", { onclick: () => view.change({ showsPlans: !isOpen }) }, isOpen ? "Hide the plans" : "Show the plans"),
  ], reasons.length && html("ul.reasons", {}, reasons),
  isOpen && html("div.pair", {}, planTree("Initial plan", initial, gone), planTree("Final plan", plan, added)));
}
