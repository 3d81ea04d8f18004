
// Drawing. A frame's cost follows the pixels on screen, not the number of tasks.

const AXIS_HEIGHT = 24, LABEL_WIDTH = 132, RIGHT_MARGIN = 12, MOST_ARROWS = 200;
const FONT = '11px system-ui, "Segoe UI", "Liberation Sans", sans-serif';
const KERNEL_COLOURS = ["#5b8def", "#f2a541", "#45bf9a", "#e9718b", "#a584ec", "#4cbddb",
                        "#b5c24e", "#ec8657", "#d67fd0", "#7fa3b8", "#c2a07a", "#79c470"];
const LIMITS = [["kernels", "#45bf9a"], ["dependencies", "#f2a541"], ["scheduler", "#e9718b"],
                ["submitter", "#a584ec"]];
const PHASE_COLOURS = {
  scheduler: ["#6fb3a8", "#7f9cd1", "#aab2c255", "#aab2c222"],
  submitter: ["#9a8fd0", "#c9a66b", "#7fb0c4", "#b48fd0", "#dd8585", "#aab2c244"],
};

const view = { from: 0, span: Math.max(run.span, 1), showsPipes: false, showsPath: false };
const picked = { hovered: null, selected: -1, marks: null, path: [], pathEnds: [] };
let rows = [], rowOfLane = [], theme = {}, frameIsDue = false;

// The busiest kernels get the most distinct colours.
const kernelsByTime = run.kernels.map((_, k) => k).sort((a, b) => run.kernels[b].busy - run.kernels[a].busy);
const kernelColours = [];
kernelsByTime.forEach((k, place) => (kernelColours[k] = KERNEL_COLOURS[place % KERNEL_COLOURS.length]));

// A colour as ImageData holds it: red in the lowest byte, opacity in the highest.
const toPixel = (hex) => parseInt(hex.padEnd(9, "f").slice(1).match(/../g).reverse().join(""), 16);
const faded = (pixel, share) => (pixel & 0xffffff) | (((pixel >>> 24) * share) << 24);
const kernelPixels = kernelColours.map(toPixel);
const phasePixels = {
  scheduler: PHASE_COLOURS.scheduler.map(toPixel),
  submitter: PHASE_COLOURS.submitter.map(toPixel),
};

const plotWidth = () => Math.max($("scroller").clientWidth - LABEL_WIDTH - RIGHT_MARGIN, 1);
const timeAt = (x) => view.from + ((x - LABEL_WIDTH) / plotWidth()) * view.span;
const xOf = (time) => LABEL_WIDTH + ((time - view.from) / view.span) * plotWidth();
const topOf = (row) => AXIS_HEIGHT + row.top - $("scroller").scrollTop;

function layOutRows() {
  const shown = lanes.filter((lane) => view.showsPipes || lane.kind !== "pipe");
  const room = $("scroller").clientHeight - AXIS_HEIGHT - 8;
  const coreHeight = Math.min(Math.max(Math.floor(room / shown.length), 14), 44);
  let top = 4;
  rows = [];
  for (const lane of shown) {
    const previous = rows.at(-1)?.lane;
    if (run.ranks.length > 1 && lane.rank !== previous?.rank) {
      rows.push({ heading: `rank ${lane.rank}`, top, height: 24 });
      top += 24;
    } else if (previous && !previous.slices.task && lane.kind !== previous.kind) top += 5;
    const height = lane.kind === "core" ? coreHeight : Math.min(coreHeight, lane.kind === "pipe" ? 14 : 22);
    rows.push({ lane, top, height });
    top += height;
  }
  const byLane = new Map(rows.map((row) => [row.lane, row]));
  rowOfLane = lanes.map((lane) => byLane.get(lane));
  $("lanes").style.height = `${$("scroller").clientHeight}px`;
  $("rows").style.height = `${Math.max(AXIS_HEIGHT + top, $("scroller").clientHeight)}px`;
}

function cleared(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const g = canvas.getContext("2d");
  g.reset();
  g.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(g, { font: FONT, textBaseline: "middle", imageSmoothingEnabled: false });
  return g;
}

function fill(g, colour, x, y, width, height) {
  g.fillStyle = colour;
  g.fillRect(x, y, width, height);
}

function write(g, colour, align, text, x, y) {
  Object.assign(g, { fillStyle: colour, textAlign: align }).fillText(text, x, y);
}

// Paints a lane into one line of pixels, and adds the slices wide enough for a name to `named`.
// Slices that share a pixel give it the colour of one of them, and an opacity from their coverage.
function paint(pixels, lane, s, strength, leastOpacity, named) {
  const scale = pixels.length / view.span, to = view.from + view.span;
  const pixelOf = (i) => (s.task ? kernelPixels[kernelOf(s, i)] : phasePixels[lane.kind][s.what[i]]);
  for (let i = firstAtLeast(s.end, view.from); i < s.count && s.start[i] < to; ) {
    const x = Math.floor(Math.max((s.start[i] - view.from) * scale, 0));
    const isWide = (j) => (s.end[j] - s.start[j]) * scale >= 1.5;
    if (isWide(i)) {
      const right = Math.min(Math.floor((s.end[i] - view.from) * scale), pixels.length);
      pixels.fill(faded(pixelOf(i), strength), x, right);
      if (right - x > 4 && s.end[i] < to) pixels[right - 1] = faded(pixelOf(i), 0.3 * strength);
      if (named && right - x > 36 * devicePixelRatio) named.push([sliceName(lane, s, i), x, right, pixelOf(i)]);
      i++;
      continue;
    }
    let next = firstAtLeast(s.start, view.from + (x + 1) / scale, i + 1);
    if (isWide(next - 1)) next--;
    const busy = s.busy[next] - s.busy[i];
    const sample = firstAtLeast(s.busy, s.busy[i] + busy * ((x * 0.618034) % 1), i + 1) - 1;
    const opacity = Math.min(leastOpacity + (1 - leastOpacity) * busy * scale, 1);
    pixels[x] = faded(pixelOf(Math.min(sample, next - 1)), opacity * strength);
    i = next;
  }
}

function drawNames(g, named, row) {
  for (const [name, left, right, pixel] of row.height >= 14 ? named : []) {
    const room = (right - left) / devicePixelRatio - 12, start = name.slice(0, 200);
    const fitting = Math.floor((start.length * room) / g.measureText(start).width);
    const text = fitting >= name.length ? name : `${start.slice(0, Math.max(fitting - 2, 0))}…`;
    write(g, pixel >>> 24 > 128 ? "#10141d" : theme.faint, "left", text,
          LABEL_WIDTH + left / devicePixelRatio + 4, topOf(row) + row.height / 2 + 0.5);
  }
}

function drawSlices(g, visible) {
  if (visible.length === 0) return;
  const width = plotWidth(), image = new ImageData(Math.ceil(width * devicePixelRatio), visible.length);
  const names = visible.map(({ lane }, line) => {
    const pixels = new Uint32Array(image.data.buffer, 4 * line * image.width, image.width), named = [];
    const isDimmed = picked.marks !== null && lane.slices.task;
    const strength = lane.kind === "pipe" ? 0.6 : 1;
    paint(pixels, lane, lane.slices, isDimmed ? 0.16 : strength, 0.3, isDimmed ? null : named);
    if (isDimmed) paint(pixels, lane, (lane.marked ??= markedSlices(lane.slices, picked.marks)), strength, 1, named);
    return lane.kind === "pipe" ? [] : named;
  });
  const lines = new OffscreenCanvas(image.width, image.height);
  lines.getContext("2d").putImageData(image, 0, 0);
  visible.forEach((row, line) => {
    const gap = row.height > 18 ? 2 : 1;
    g.drawImage(lines, 0, line, image.width, 1, LABEL_WIDTH, topOf(row) + gap, width, row.height - 2 * gap);
    drawNames(g, names[line], row);
  });
}

function drawArrow(g, from, to, colour) {
  const middle = (row) => topOf(row) + row.height / 2;
  const near = (x) => Math.min(Math.max(x, -1e5), 1e5);
  const x0 = near(xOf(tasks.end[from])), y0 = middle(rowOfLane[tasks.lastLane[from]]);
  const x1 = near(xOf(tasks.start[to])), y1 = middle(rowOfLane[tasks.firstLane[to]]);
  const bend = y0 === y1 ? 0 : Math.max(Math.min((x1 - x0) / 2, 60), 14);
  Object.assign(g, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.25 });
  g.stroke(new Path2D(`M${x0} ${y0}C${x0 + bend} ${y0} ${x1 - bend} ${y1} ${x1} ${y1}`));
  g.fill(new Path2D(`M${x1} ${y1}l-6 -3v6z`));
}

function outline(g, row, start, end, colour) {
  const left = Math.max(xOf(start), 0), right = Math.min(xOf(end), 1e4);
  Object.assign(g, { strokeStyle: colour, lineWidth: 1.5 });
  g.strokeRect(left, topOf(row) + 1, Math.max(right - left, 1), row.height - 2);
}

// Every slice of the task. Within a pixel of one that is drawn, others are passed over.
function outlineTask(g, visible, task, colour) {
  const to = Math.min(tasks.end[task], view.from + view.span), pixel = view.span / plotWidth();
  for (const row of visible.filter(({ lane }) => lane.kind === "core")) {
    const s = row.lane.slices;
    let i = firstAtLeast(s.end, Math.max(tasks.start[task], view.from));
    while (i < s.count && s.start[i] <= to) {
      if (s.task[i] === task) outline(g, row, s.start[i], s.end[i], colour);
      i = s.task[i] === task ? firstAtLeast(s.end, s.end[i] + pixel, i + 1) : i + 1;
    }
  }
}

function drawTask(g, visible, task, colour) {
  if (!hasRun(task)) return;
  outlineTask(g, visible, task, colour);
  for (const from of neighboursThatRan(producers, task, MOST_ARROWS)) drawArrow(g, from, task, colour);
  for (const to of neighboursThatRan(consumers, task, MOST_ARROWS)) drawArrow(g, task, to, colour);
}

function drawPath(g) {
  const ends = picked.pathEnds, first = Math.max(firstAtLeast(ends, view.from), 1);
  const last = Math.min(firstAtLeast(ends, view.from + view.span), ends.length - 1);
  for (let i = first; i <= last && last - first < MOST_ARROWS; i++)
    drawArrow(g, picked.path[i - 1], picked.path[i], theme.path);
}

function axisTicks() {
  const least = (view.span * 110) / plotWidth(), decade = 10 ** Math.floor(Math.log10(least));
  const step = Math.max(decade * [1, 2, 5, 10].find((factor) => factor * decade >= least), 1), ticks = [];
  for (let n = Math.ceil(view.from / step); n * step <= view.from + view.span; n++)
    ticks.push([Math.round(xOf(n * step)), formatTime(n * step, step)]);
  return ticks;
}

function drawLanes() {
  const g = cleared($("lanes")), { clientWidth: width, clientHeight: height } = $("lanes");
  const onScreen = rows.filter((row) => topOf(row) + row.height > AXIS_HEIGHT && topOf(row) < height);
  const visible = onScreen.filter((row) => row.lane), ticks = axisTicks();
  for (const row of visible) fill(g, theme.panel, LABEL_WIDTH, topOf(row) + 1, plotWidth(), row.height - 2);
  for (const [x] of ticks) fill(g, theme.line, x, 0, 1, height);
  drawSlices(g, visible);
  if (view.showsPath) drawPath(g);
  if (picked.selected >= 0) drawTask(g, visible, picked.selected, theme.text);
  const { row, i } = picked.hovered ?? {};
  if (row) outline(g, row, row.lane.slices.start[i], row.lane.slices.end[i], theme.accent);
  if (row?.lane.slices.task) drawTask(g, visible, row.lane.slices.task[i], theme.accent);

  fill(g, theme.page, 0, 0, LABEL_WIDTH, height);
  for (const row of onScreen) {
    const { lane, heading } = row, y = topOf(row) + row.height / 2 + 0.5;
    if (heading) write(g, theme.accent, "left", heading, 16, y);
    else write(g, lane.kind === "core" ? theme.text : theme.faint, "right",
               lane.kind === "pipe" ? lane.name.split(" ").at(-1) : lane.name, LABEL_WIDTH - 10, y);
  }
  fill(g, theme.page, 0, 0, width, AXIS_HEIGHT);
  fill(g, theme.line, 0, AXIS_HEIGHT - 1, width, 1);
  for (const [x, text] of ticks) {
    fill(g, theme.faint, x, AXIS_HEIGHT - 5, 1, 4);
    if (x < width - 30) write(g, theme.faint, "center", text, x, 11);
  }
}

// The verdict's shares over the whole run, with the part in view left clear.
function drawStrip() {
  const g = cleared($("strip")), top = 10, height = $("strip").clientHeight - top - 2;
  const columns = run.strip.length / LIMITS.length, width = plotWidth();
  const xAt = (share) => LABEL_WIDTH + Math.round(share * width);
  write(g, theme.faint, "right", "limited by", LABEL_WIDTH - 10, top + height / 2);
  for (let column = 0; column < columns; column++) {
    const x = xAt(column / columns);
    let y = top + height;
    LIMITS.forEach(([, colour], limit) => {
      const part = (run.strip[column * LIMITS.length + limit] / 100) * height;
      fill(g, colour, x, (y -= part), xAt((column + 1) / columns) - x, part);
    });
  }
  const left = xAt(view.from / run.span), right = xAt((view.from + view.span) / run.span);
  g.globalAlpha = 0.6;
  fill(g, theme.page, LABEL_WIDTH, 0, left - LABEL_WIDTH, 99);
  fill(g, theme.page, right, 0, xAt(1) - right, 99);
  Object.assign(g, { globalAlpha: 1, strokeStyle: theme.text });
  if (view.span < run.span) g.strokeRect(left - 0.5, top - 1.5, right - left + 1, height + 3);
}

function draw() {
  frameIsDue = false;
  drawStrip();
  drawLanes();
}

function redraw() {
  if (!frameIsDue) requestAnimationFrame(draw);
  frameIsDue = true;
}
