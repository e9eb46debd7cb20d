// The timeline, the sizes of partitions, and what scans skipped.

const chartWidth = () => Math.max(document.querySelector("main").clientWidth - 82, 300);
const tip = (text) => svg("title", {}, text);

function ticks(end) {
  const power = 10 ** Math.floor(Math.log10(end / 4));
  const step = power * [1, 2, 5, 10].find((factor) => end / (power * factor) <= 10);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
}

function timelinePanel(query, plans, view) {
  if (!query.timeline.length) return null;
  const owners = new Map(plans.flatMap((plan, run) => plan.operators.map((node) => [node.id, { node, run }])));
  const lanes = Math.max(most(query.timeline, ([thread]) => thread) + 1, Math.min(query.threads, 256));
  const [left, width, lane] = [70, chartWidth(), lanes > 32 ? 8 : lanes > 8 ? 16 : 26];
  const x = (ms) => left + ((width - left - 24) * ms) / query.ms;
  const bar = (thread, start, end, kind, name, onclick) => {
    const [y, length] = [thread * lane, Math.max(x(end) - x(start), 1)];
    const room = Math.floor((length - 8) / 6.6);
    return [
      svg("rect", { class: `work ${kind}`, x: x(start), y, width: length, height: lane - 2, onclick }, tip(`${name}: ${timeText(end - start)}`)),
      lane > 8 && room > 5 && svg("text", { class: "work-label", x: x(start) + 4, y: y + lane / 2 + 3 }, name.length > room ? `${name.slice(0, room - 1)}…` : name),
    ];
  };
  const work = ([thread, id, start, end]) => {
    const { node, run } = owners.get(id) || {};
    if (!node) return bar(thread, start, end, "other", "Operators that the plan does not show");
    return bar(thread, start, end, node.kind, fullTitle(node), () => { view.change({ run }); view.reveal(node); });
  };
  const threads = Array.from({ length: lanes }, (_, thread) => [
    svg("rect", { class: "lane", x: left, y: thread * lane, width: x(query.ms) - left, height: lane - 2 }),
    (lane > 8 || thread % 4 === 0) && svg("text", { x: 0, y: thread * lane + lane / 2 + 3 }, `Thread ${thread + 1}`),
  ]);
  const axis = ticks(query.ms).map((ms) => [
    svg("line", { x1: x(ms), x2: x(ms), y1: 0, y2: lanes * lane + 3 }),
    svg("text", { x: x(ms), y: lanes * lane + 16, "text-anchor": "middle" }, timeText(ms)),
  ]);
  return panel("Timeline", [
    html("span.soft.grow", {}, "Each bar is named for the operator whose rows the thread was taking through the plan."),
    legend([["scan", "scan"], ["join", "join"], ["aggregate", "aggregate"], ["sort", "sort, window"], ["other", "other"]]),
  ], svg("svg", { class: "chart timeline", viewBox: `0 0 ${width} ${lanes * lane + 22}` },
    threads, axis, bar(0, 0, planningMs(query), "other", "Planning"), query.timeline.map(work)));
}

const planningMs = (query) => query.timeline.reduce((first, span) => Math.min(first, span[2]), query.ms);

const [SKIPPED, SPLIT] = [-1, -2];

// Both charts of a join have one scale, so that the split of a tall bar shows.
function sizeChart(title, bars, top) {
  const [left, width, height] = [62, 640, 130];
  const step = (width - left) / Math.max(bars.length, 12);
  const column = ({ name, parts }, index) => {
    let y = height + 8;
    return svg("g", {}, tip(name), parts.filter(([, bytes]) => bytes).map(([kind, bytes]) => {
      const length = Math.max((height * bytes) / top, 1);
      return svg("rect", { class: kind, x: left + index * step, y: (y -= length), width: Math.max(step * 0.82, 0.8), height: length });
    }));
  };
  return html("div", {}, html("p.soft", {}, title), svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height + 14}` },
    [0, 0.5, 1].map((share) => [
      svg("line", { x1: left - 4, x2: width, y1: 8 + height * (1 - share), y2: 8 + height * (1 - share) }),
      svg("text", { x: left - 8, y: 12 + height * (1 - share), "text-anchor": "end" }, bytesText(top * share)),
    ]), bars.map(column)));
}

function partitionCharts(node, threads, view) {
  const before = [], tasks = [], pieces = [];
  node.partitions.forEach(([left, right, task], index) => {
    const sides = task === SPLIT ? [["split", left + right]] : task === SKIPPED ? [["skipped", left + right]] : [["left", left], ["right", right]];
    before.push({ name: `Partition ${index}: ${bytesText(left)} left, ${bytesText(right)} right`, parts: sides });
    if (task === SPLIT) {
      const name = `One thread's share of partition ${index}: about ${bytesText((left + right) / threads)}`;
      pieces.push(...Array(threads).fill({ name, parts: [["split", (left + right) / threads]] }));
    } else if (task !== SKIPPED) {
      tasks[task] = { left: (tasks[task]?.left || 0) + left, right: (tasks[task]?.right || 0) + right, count: (tasks[task]?.count || 0) + 1 };
    }
  });
  const after = [...tasks.map(({ left, right, count }) => (
    { name: `${plural(count, "partition")}: ${bytesText(left + right)}`, parts: [["left", left], ["right", right]] })), ...pieces];
  const top = Math.max(most([...before, ...after], ({ parts }) => sum(parts, ([, bytes]) => bytes)), 1);
  const splits = pieces.length ? `, and ${plural(pieces.length / threads, "skewed partition")} split among ${plural(threads, "thread")}` : "";
  return [
    html("h3", {}, operatorLink(node, view)),
    html("div.pair", {}, sizeChart(`Before: ${plural(before.length, "partition")}`, before, top),
      sizeChart(`After: ${plural(tasks.length, "task")}${splits}`, after, top)),
    node.hotKeys.length && table(
      [html("th", {}, "Hot key"), ["Side", "Partition", "Rows, from a sample", "Share of its side"].map((name) => html("th.number", {}, name)), html("th")],
      node.hotKeys.map((key) => html("tr", {}, html("td.wide.clip.code", { title: key.value }, key.value),
        [key.side ? "right" : "left", String(key.partition), countText(key.rows), percent(key.share)].map((text) => html("td.number", {}, text)),
        html("td", {}, meter(key.share, "split"))))),
  ];
}

function partitionsPanel(plan, threads, view) {
  const joins = plan.operators.filter((node) => node.partitions);
  return joins.length && panel("Partitions",
    [html("span.grow"), legend([["left", "left side"], ["right", "right side"], ["split", "skewed"], ["skipped", "no match possible"]])],
    joins.map((node) => partitionCharts(node, threads, view)));
}

function scansPanel(plan, view) {
  const scans = plan.operators.filter((node) => node.scan).sort((a, b) => b.ms - a.ms);
  const share = ([read, present]) => (present
    ? html("td.number", {}, `${exact(read)} of ${exact(present)}`, meter(read / present, "scan"))
    : html("td.number.soft", {}, "–"));
  return scans.length && panel("Pruning", html("span.soft", {}, "What each scan read. It skipped the rest."), html("div.long", { "data-scroll": "scans" }, table(
    [html("th", {}, "Scan"), ["Partitions", "Files", "Row groups", "Rows kept"].map((name) => html("th.number", {}, name))],
    scans.map((node) => html("tr", {},
      html("td.wide.clip", { title: node.table }, operatorLink(node, view), html("span.soft", {}, ` ${node.gist}`)),
      [node.scan.partitions, node.scan.files, node.scan.rowGroups].map(share),
      node.scan.rows >= node.rows ? share([node.rows, node.scan.rows]) : html("td.number", {}, exact(node.rows)))))));
}

const operatorLink = (node, view) => html("a", { href: location.hash || "#", title: fullTitle(node),
  onclick: (event) => { event.preventDefault(); view.reveal(node); } }, fullTitle(node));
