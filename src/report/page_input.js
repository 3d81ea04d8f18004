
// The panels, and what the mouse and keys do. Users' text reaches the page only as text nodes.

const NARROWEST_NS = 20, MOST_LISTED = 50;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function bar(share, colour) {
  return element("span", { className: "bar", style: `--share:${100 * share}%;--colour:${colour}` });
}

function rowButton(name, figure, onclick, ...below) {
  const line = element("span", {}, element("span", { className: "name" }, name),
                       element("span", { className: "figure" }, figure));
  return element("button", { className: "row", title: name, onclick }, line, ...below);
}

function facts(pairs) {
  const cells = pairs.filter(Boolean).flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]);
  return element("dl", {}, ...cells);
}

function listNeighbours(title, index, task, most) {
  const all = neighbours(index, task), listed = [...all.subarray(0, most)];
  return [
    element("h2", {}, counted(all.length, title)),
    ...listed.map((t) => rowButton(taskName(t), `#${tasks.id[t]}`, () => select(t))),
    all.length > most ? element("p", {}, `and ${(all.length - most).toLocaleString("en")} more`) : "",
  ];
}

function describeTask(task, most, ...sliceFacts) {
  const origin = origins[tasks.origin[task]], length = tasks.end[task] - tasks.start[task];
  return [
    element("h3", {}, taskName(task)),
    facts([
      ["task", `#${tasks.id[task]}${run.ranks.length > 1 ? ` of rank ${origin.rank}` : ""}`],
      origin.site && ["submitted at", origin.site],
      ...sliceFacts,
      hasRun(task) && ["start", formatTime(tasks.start[task], Math.max(length / 100, 1))],
      hasRun(task) && ["duration", formatTime(length)],
      hasRun(task) && tasks.busy[task] !== length && ["time on cores", formatTime(tasks.busy[task])],
      tasks.critical[task] && ["critical path", "yes"],
    ]),
    ...(run.level < 2 ? [] : listNeighbours("producer", producers, task, most)),
    ...(run.level < 2 ? [] : listNeighbours("consumer", consumers, task, most)),
  ];
}

function describeSlice({ row: { lane }, i }) {
  const s = lane.slices, where = [lane.name, formatTime(s.end[i] - s.start[i])];
  if (!s.task) return [element("h3", {}, sliceName(lane, s, i)), facts([where])];
  const block = Math.floor(s.what[i] / origins[tasks.origin[s.task[i]]].kernels.length);
  return describeTask(s.task[i], 3, block && ["block", block], where);
}

function show(from, span) {
  const whole = Math.max(run.span, 1);
  view.span = Math.min(Math.max(span, NARROWEST_NS), whole);
  view.from = Math.min(Math.max(from, 0), whole - view.span);
  $("range").value = `${formatTime(view.span)} in view`;
  hover(null);
}

function zoom(factor, around) {
  const span = Math.max(view.span * factor, NARROWEST_NS);
  show(around - ((around - view.from) * span) / view.span, span);
}

function zoomTo(task) {
  if (task < 0 || !hasRun(task)) return;
  const length = Math.max(tasks.end[task] - tasks.start[task], NARROWEST_NS);
  show(tasks.start[task] - 3 * length, 7 * length);
}

function scrollToRowOf(task) {
  const row = rowOfLane[tasks.firstLane[task]], height = $("scroller").clientHeight;
  if (topOf(row) < AXIS_HEIGHT || topOf(row) + row.height > height * 0.8)
    $("scroller").scrollTop = row.top - height / 2;
}

function select(task, reveals = true) {
  picked.selected = task;
  $("selection").replaceChildren(...(task < 0 ? [] : describeTask(task, MOST_LISTED)));
  if (reveals && task >= 0 && hasRun(task)) {
    if (tasks.end[task] < view.from || tasks.start[task] > view.from + view.span)
      show(tasks.start[task] - view.span / 2, view.span);
    scrollToRowOf(task);
  }
  redraw();
}

// The slice under the pointer, or else the nearest within three pixels.
function sliceAt({ offsetX: x, offsetY: y }) {
  const row = rows.find((r) => r.lane && y >= topOf(r) && y < topOf(r) + r.height);
  if (!row || x < LABEL_WIDTH || y < AXIS_HEIGHT) return null;
  const s = (picked.marks && row.lane.marked) || row.lane.slices, all = row.lane.slices, time = timeAt(x);
  for (const among of new Set([s, all])) {
    const distance = (j) => (j < 0 || j >= among.count ? Infinity : Math.max(among.start[j] - time, time - among.end[j]));
    const next = firstAtLeast(among.end, time), j = distance(next - 1) < distance(next) ? next - 1 : next;
    if (distance(j) > timeAt(x + 3) - time) continue;
    let i = among === all ? j : firstAtLeast(all.start, among.start[j]);
    while (among !== all && all.task[i] !== among.task[j]) i++;
    return { row, i };
  }
  return null;
}

function hover(event) {
  const tip = $("tooltip");
  picked.hovered = event && sliceAt(event);
  tip.hidden = !picked.hovered;
  if (picked.hovered) {
    tip.replaceChildren(...describeSlice(picked.hovered));
    const beside = (at, size, room) => `${Math.max(at + 16 + size < room ? at + 16 : at - 16 - size, 0)}px`;
    tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
    tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
  }
  redraw();
}

// Marks the tasks that the search finds, or those of the critical path, or those that are both.
function mark() {
  const query = $("search").value.trim().toLowerCase(), id = /^#\d+$/.test(query) ? +query.slice(1) : -1;
  const isFound = origins.map((o) => id < 0 && `${originName(o)}\n${o.site}`.toLowerCase().includes(query));
  const marks = (picked.marks = query || view.showsPath ? new Uint8Array(taskCount) : null);
  let count = 0;
  for (let t = 0; marks && t < taskCount; t++)
    count += marks[t] = hasRun(t) && (isFound[tasks.origin[t]] || tasks.id[t] === id) && (!view.showsPath || tasks.critical[t]);
  for (const lane of lanes) lane.marked = null;
  $("matches").value = marks ? counted(count, "task") : "";
  redraw();
}

function search(text) {
  $("search").value = text;
  mark();
}

function selectNextMatch(step) {
  const from = picked.selected < 0 && step < 0 ? 0 : picked.selected;
  for (let n = 1; n <= taskCount; n++) {
    const t = (from + n * step + taskCount) % taskCount;
    if (!(picked.marks ? picked.marks[t] : hasRun(t))) continue;
    if (tasks.end[t] - tasks.start[t] < (4 * view.span) / plotWidth()) zoomTo(t);
    return select(t);
  }
}

// Goes to the producer that ended last, or the consumer that started first.
function follow(index, urgency) {
  const all = picked.selected < 0 ? [] : neighboursThatRan(index, picked.selected, 10000);
  if (all.length) select(all.reduce((a, b) => (urgency(b) > urgency(a) ? b : a)));
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  const style = getComputedStyle(document.documentElement);
  for (const name of ["page", "panel", "line", "text", "faint", "accent", "path"])
    theme[name] = style.getPropertyValue(`--${name}`);
  redraw();
}

function listenToPointer() {
  const canvas = $("lanes");
  let drag = null;
  canvas.addEventListener("wheel", (event) => {
    if (event.offsetX < LABEL_WIDTH) return; // over the names, the wheel scrolls
    event.preventDefault();
    const unit = event.deltaMode ? 30 : 1, { deltaX, deltaY } = event;
    if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY))
      show(timeAt(LABEL_WIDTH + unit * (deltaX || deltaY)), view.span);
    else zoom(Math.exp(unit * deltaY * 0.003), timeAt(event.offsetX));
  }, { passive: false });
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, y: event.clientY, from: view.from, top: $("scroller").scrollTop };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return hover(event);
    const dx = event.clientX - drag.x, dy = event.clientY - drag.y;
    if (!(drag.hasMoved ||= Math.hypot(dx, dy) > 3)) return;
    $("scroller").scrollTop = drag.top - dy;
    show(drag.from - (dx * view.span) / plotWidth(), view.span);
  };
  canvas.onpointerup = (event) => {
    const found = sliceAt(event);
    if (drag && !drag.hasMoved) select(found?.row.lane.slices.task?.[found.i] ?? -1, false);
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => hover(null);
  canvas.ondblclick = () => zoomTo(picked.selected);

  // On the strip, a drag picks a range, and a click moves the view there.
  const timeOnStrip = (event) => ((event.offsetX - LABEL_WIDTH) / plotWidth()) * run.span;
  $("strip").onpointerdown = (down) => {
    const start = timeOnStrip(down);
    show(start - view.span / 2, view.span);
    $("strip").setPointerCapture(down.pointerId);
    $("strip").onpointermove = (event) => {
      const end = timeOnStrip(event);
      if (event.buttons && Math.abs(event.clientX - down.clientX) > 3)
        show(Math.min(start, end), Math.abs(end - start));
    };
  };
}

function listenToKeys() {
  const middle = () => (picked.selected >= 0 && hasRun(picked.selected) &&
    Math.abs(tasks.start[picked.selected] - view.from - view.span / 2) < view.span / 2
    ? tasks.start[picked.selected] : view.from + view.span / 2);
  const actions = [
    [["w", "+", "="], () => zoom(1 / 1.5, middle())],
    [["s", "-"], () => zoom(1.5, middle())],
    [["a", "arrowleft"], () => show(view.from - view.span / 6, view.span)],
    [["d", "arrowright"], () => show(view.from + view.span / 6, view.span)],
    [["arrowup"], () => $("scroller").scrollBy(0, -60)],
    [["arrowdown"], () => $("scroller").scrollBy(0, 60)],
    [["0"], () => $("fit").click()],
    [["f"], () => zoomTo(picked.selected)],
    [["/"], () => $("search").focus()],
    [["n"], (event) => selectNextMatch(event.shiftKey ? -1 : 1)],
    [["["], () => follow(producers, (t) => tasks.end[t])],
    [["]"], () => follow(consumers, (t) => -tasks.start[t])],
    [["c"], () => $("critical").click()],
    [["p"], () => $("pipes").click()],
    [["t"], () => $("theme").click()],
    [["escape"], () => (select(-1), search(""), $("scroller").focus())],
  ];
  document.onkeydown = (event) => {
    let key = event.key.toLowerCase();
    if (event.target === $("search") && key !== "escape") key = key === "enter" ? "n" : "";
    const action = actions.find(([keys]) => keys.includes(key));
    if (!action || event.ctrlKey || event.metaKey || $("summary").open) return;
    event.preventDefault();
    action[1](event);
  };
}

function listenToButtons() {
  const toggle = (id, field, isUseful, changed) => {
    $(id).disabled = !isUseful;
    $(id).onclick = () => {
      $(id).setAttribute("aria-pressed", (view[field] = !view[field]));
      changed();
    };
  };
  toggle("critical", "showsPath", picked.path.length, () => {
    if (view.showsPath && run.ranks.length > 1) scrollToRowOf(picked.path[0]);
    mark();
  });
  toggle("pipes", "showsPipes", lanes.some((lane) => lane.kind === "pipe"), () => (layOutRows(), hover(null)));
  $("fit").onclick = () => show(0, run.span);
  $("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
  $("show-summary").onclick = () => $("summary").showModal();
  $("search").oninput = mark;
  $("scroller").onscroll = () => hover(null);
}

function fillPanels() {
  const busy = run.kernels.reduce((sum, kernel) => sum + kernel.busy, 0) || 1;
  $("verdict").textContent = run.verdict ? `Limited by ${run.verdict}` : "No kernel finished";
  $("about").textContent = [
    `${counted(taskCount, "task")} on ${run.platform}`,
    run.ranks.length > 1 && counted(run.ranks.length, "rank"),
    `${formatTime(run.span)}${run.modelled ? " of modelled time" : ""}`,
    `level ${run.level}`,
    run.incomplete && "incomplete: see the summary",
  ].filter(Boolean).join(" · ");
  $("shares").append(...LIMITS.map(([name, colour], limit) =>
    element("li", {}, element("b", {}, `${(100 * run.shares[limit]).toFixed(0)}%`), name, bar(run.shares[limit], colour))));
  for (const k of kernelsByTime.slice(0, 1000)) {
    const { name, calls, busy: time } = run.kernels[k];
    $("kernels").append(rowButton(name, `${calls.toLocaleString("en")} × ${formatTime(time / (calls || 1))}`,
      () => search($("search").value === name ? "" : name), bar(time / busy, kernelColours[k])));
  }
  $("summary").querySelector("pre").textContent = run.summary;
}

for (let t = 0; t < taskCount; t++) if (tasks.critical[t] && hasRun(t)) picked.path.push(t);
picked.pathEnds = picked.path.map((t) => tasks.end[t]);
fillPanels();
listenToPointer();
listenToKeys();
listenToButtons();
setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
layOutRows();
show(0, run.span);
new ResizeObserver(() => (layOutRows(), redraw())).observe($("scroller"));
