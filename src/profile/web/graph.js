// The plan as a graph, with rows flowing upward, and the details of one operator.

const CARD = { width: 216, height: 63, line: 17, across: 16, down: 30, margin: 16 };
const LEAST_FITTED_ZOOM = 0.85; // Smaller text is hard to read, so a wider plan scrolls.

const showsMemory = (node) => node.memory >= 2 ** 18 || node.spilled > 0;
const cardHeight = (node) => CARD.height - (node.gist ? 0 : CARD.line) + (showsMemory(node) ? CARD.line : 0);

// These are left out if they take no time, as they would only make the graph longer.
const QUICK_NAMES = ["Project", "Result"];

function shownInputs(node, isShown) {
  return node.inputs.map((input) => {
    let passage = input.passage;
    for (; !isShown(input); passage = [...input.passage, ...passage]) input = input.inputs[0];
    return { node: input, passage };
  });
}

// Each subtree is pushed against its left neighbour's outline, so a long chain of joins stays narrow.
function placeSubtree(item, isShown) {
  const step = CARD.width + CARD.across;
  const inputs = shownInputs(item.node, isShown).map((input) => placeSubtree(input, isShown));
  const outline = [];
  for (const input of inputs) {
    input.offset = most(input.outline.slice(0, outline.length).map((span, row) => outline[row].right - span.left + step), (gap) => gap);
    input.outline.forEach((span, row) => {
      outline[row] = { left: outline[row]?.left ?? span.left + input.offset, right: span.right + input.offset };
    });
  }
  const middle = inputs.length ? inputs.at(-1).offset / 2 : 0;
  for (const input of inputs) input.offset -= middle;
  const below = outline.map((span) => ({ left: span.left - middle, right: span.right - middle }));
  return { ...item, inputs, outline: [{ left: 0, right: 0 }, ...below] };
}

function layOut(root, isShown) {
  const top = placeSubtree({ node: root, passage: [] }, isShown);
  top.x = CARD.margin + most(top.outline, (span) => -span.left);
  const items = [];
  let y = CARD.margin;
  for (let row = [top]; row.length; row = row.flatMap((item) => item.inputs)) {
    for (const item of row) {
      item.y = y;
      for (const input of item.inputs) input.x = item.x + input.offset;
    }
    items.push(...row);
    const hasPills = row.some((item) => item.inputs.some((input) => input.passage.length));
    y += most(row, (item) => cardHeight(item.node)) + CARD.down - (hasPills ? -16 : 10);
  }
  return { items, width: most(items, (item) => item.x) + CARD.width + CARD.margin, height: y };
}

function passageText(passage) {
  const words = { BroadcastExchange: "broadcast", Exchange: "exchange", Sort: "sorted", Subquery: "subquery" };
  return passage.map((line) => words[line.name] || line.gist.replace(" and skewed", ", split").replace("skewed", "split")).join(", ");
}

const isMisjudged = (node) => node.rows > 10000 && node.rows > 10 * node.estimated;

function operatorCard(item, plan, view) {
  const { node } = item;
  const share = node.ms / plan.ms || 0;
  const ran = node.rows !== undefined;
  const style = `left:${item.x}px;top:${item.y}px;width:${CARD.width}px;height:${cardHeight(node)}px;--share:${Math.round(55 * share ** 0.8)}%`;
  return html(`button.card.${node.kind}.${ran ? "" : "idle"}`,
    { style, title: fullTitle(node), "data-place": node.place, onclick: () => view.choose(node) },
    html("span", {}, html("b.clip", {}, node.title), node.advice && html("span.warn", { title: "There is advice" }, "▲")),
    node.gist && html("span.clip.soft", {}, node.gist),
    html("span", {},
      html("span.clip", {}, ran ? `${countText(node.rows)} rows ` : "not run ",
        html(isMisjudged(node) ? "span.warn" : "span.soft", {}, `est. ${countText(node.estimated)}`)),
      ran && html(share >= 0.1 ? "b" : "span", {}, timeText(node.ms))),
    showsMemory(node) && html("span", {},
      html("span.soft", {}, node.memory && `${bytesText(node.memory)} held`),
      node.spilled && html("span.warn", {}, `${bytesText(node.spilled)} spilled`)));
}

function edge(item, input, mostRows) {
  const [x, y] = [item.x + CARD.width / 2 + Math.max(-80, Math.min(80, input.offset / 4)), item.y + cardHeight(item.node)];
  const [endX, endY] = [input.x + CARD.width / 2, input.y];
  const turned = endY - (input.passage.length ? 18 : 0);
  const bend = Math.max(y, turned - 26);
  return svg("path", {
    class: "edge", d: `M${x} ${y}V${bend}C${x} ${bend + 18} ${endX} ${turned - 18} ${endX} ${turned}V${endY}`,
    "stroke-width": 1.25 + 7 * Math.sqrt((input.node.rows || 0) / mostRows),
  });
}

function letDrag(canvas) {
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse" && event.target !== canvas) canvas.scrollBy(-event.movementX, -event.movementY);
  });
  return canvas;
}

function planSheet(plan, view) {
  const isShown = (node) => view.showsAll || !QUICK_NAMES.includes(node.name) || node.inputs.length !== 1 || node.ms > plan.ms / 100;
  const root = shownInputs({ inputs: [plan.operators[0]] }, isShown)[0].node;
  const { items, width, height } = layOut(root, isShown);
  const mostRows = Math.max(1, most(plan.operators, (node) => node.rows));
  const sheet = html("div.sheet", { style: `width:${width}px;height:${height}px` },
    svg("svg", { width, height }, items.map((item) => item.inputs.map((input) => edge(item, input, mostRows)))),
    items.map((item) => [
      item.passage.length && html("span.pill", { style: `left:${item.x + CARD.width / 2}px;top:${item.y - 21}px` }, passageText(item.passage)),
      operatorCard(item, plan, view),
    ]));
  return { sheet, items, width, height, hiddenCount: plan.operators.length - items.length };
}

// The whole plan in small, with a frame around the part that shows. Pressing on it moves there.
function overview({ items, width, height }, plan, canvas, view) {
  const frame = svg("rect", { class: "frame" });
  const moveTo = (event) => {
    if (event.buttons !== 1) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
    canvas.scrollTo(x * view.zoom - canvas.clientWidth / 2, y * view.zoom - canvas.clientHeight / 2);
  };
  const map = svg("svg", { class: "overview", viewBox: `0 0 ${width} ${height}`, onpointerdown: moveTo, onpointermove: moveTo },
    items.map((item) => item.inputs.map((input) => edge(item, input, Infinity))),
    items.map(({ x, y, node }) => svg("rect", { x, y, width: CARD.width, height: cardHeight(node), style: `--share:${Math.min(100, Math.round(400 * node.ms / plan.ms || 0))}%` })),
    frame);
  const follow = () => {
    const [shownWidth, shownHeight] = [canvas.clientWidth / view.zoom, canvas.clientHeight / view.zoom];
    map.style.display = shownWidth + 2 >= width && shownHeight + 2 >= height ? "none" : "";
    fill(frame, { x: canvas.scrollLeft / view.zoom, y: canvas.scrollTop / view.zoom, width: Math.min(shownWidth, width), height: Math.min(shownHeight, height) }, []);
  };
  canvas.addEventListener("scroll", follow);
  return { map, follow };
}

function operatorDetails(node, plan) {
  const fact = (name, value) => value && html("tr", {}, html("td.soft", {}, name), html("td.number", {}, value));
  const ran = node.rows !== undefined;
  return [
    html("h3", {}, node.title),
    html("table", {},
      ran && fact("Time", `${timeText(node.ms)}, ${percent(node.ms / plan.ms || 0)} of all`),
      ran && node.inputs.length && fact("Rows in", node.inputs.map((input) => exact(input.rows || 0)).join(" + ")),
      fact("Rows out", ran ? exact(node.rows) : "not run"),
      fact("Estimated", exact(node.estimated)),
      fact("Memory", node.memory && bytesText(node.memory)),
      fact("Spilled", node.spilled && bytesText(node.spilled))),
    node.advice?.map((text) => html("p.advice", {}, sentence(text))),
    node.notes && [html("h3", {}, "What it did"), html("ul", {}, node.notes.map((text) => html("li", {}, sentence(text))))],
    html("h3", {}, "In the plan"),
    html("pre", {}, node.line),
  ];
}

// Gives the view its `choose` and `reveal`. Call `settle` once the panel is in the document.
function planPanel(plan, view) {
  const drawing = planSheet(plan, view);
  const { sheet, width, height, hiddenCount } = drawing;
  const canvas = letDrag(html("div.canvas", { "data-scroll": "plan" }, sheet));
  const details = html("div.details", { "data-scroll": "details" });
  const cardOf = (node) => sheet.querySelector(`[data-place="${node.place}"]`);
  const { map, follow } = overview(drawing, plan, canvas, view);
  const zoomTo = (zoom) => { sheet.style.zoom = view.zoom = Math.min(Math.max(zoom, 0.1), 1.6); follow(); };
  const centre = (node) => {
    const [card, frame] = [cardOf(node)?.getBoundingClientRect(), canvas.getBoundingClientRect()];
    if (card) canvas.scrollBy(card.x + card.width / 2 - frame.x - frame.width / 2, card.y + card.height / 2 - frame.y - frame.height / 2);
  };
  const show = (node) => {
    sheet.querySelector(".chosen")?.classList.remove("chosen");
    cardOf(node)?.classList.add("chosen");
    details.replaceChildren(html("div", {}, operatorDetails(node, plan)));
  };
  const chosen = () => plan.operators.find((node) => node.place === view.place) ||
    plan.operators.reduce((slowest, node) => (node.ms > (slowest.ms || 0) ? node : slowest));
  const zoomButton = (text, title, zoom) => html("button", { title, onclick: () => { zoomTo(zoom()); centre(chosen()); } }, text);
  view.choose = (node) => { view.place = node.place; show(node); };
  view.reveal = (node) => { view.choose(node); canvas.closest("section").scrollIntoView(); centre(node); };
  const settle = () => {
    const isNew = !view.zoom;
    zoomTo(view.zoom || Math.max(LEAST_FITTED_ZOOM, Math.min(1, canvas.clientWidth / width)));
    show(chosen());
    if (isNew) centre(chosen());
  };
  const element = panel("Plan", [
    html("span.soft.grow", {}, "Rows flow upward. The more orange, the more time."),
    (hiddenCount || view.showsAll) && html("button", { onclick: () => view.change({ showsAll: !view.showsAll }) },
      view.showsAll ? "Hide quick steps" : `Show ${plural(hiddenCount, "quick step")}`),
    zoomButton("−", "Zoom out", () => view.zoom / 1.25),
    zoomButton("+", "Zoom in", () => view.zoom * 1.25),
    zoomButton("Fit", "Show the whole plan", () => Math.min(1, (canvas.clientWidth - 2) / width, (0.81 * innerHeight) / height)),
  ], html("div.plan", {}, canvas, html("div.side", {}, html("div", {}, map, details))));
  return { element, settle };
}
