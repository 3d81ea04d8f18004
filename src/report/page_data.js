"use strict";
// The run, unpacked into typed arrays. Tasks of all ranks are numbered together, and times are
// nanoseconds from the start of the run.

const $ = (id) => document.getElementById(id);
const run = JSON.parse($("description").textContent);
const total = (field) => run.ranks.reduce((sum, rank) => sum + rank[field], 0);
const taskCount = total("tasks");
const origins = run.ranks.flatMap((rank) => rank.origins.map((o) => ({ ...o, rank: rank.rank })));

const tasks = {
  id: new Uint32Array(taskCount),
  origin: new Uint32Array(taskCount),
  critical: new Uint8Array(taskCount),
  start: new Float64Array(taskCount).fill(Infinity),
  end: new Float64Array(taskCount).fill(-Infinity),
  busy: new Float64Array(taskCount),
  firstLane: new Int32Array(taskCount).fill(-1), // -1 if it ran nothing
  lastLane: new Int32Array(taskCount),
};

// Task t has list[first[t]] up to list[first[t + 1]].
const edgeIndex = () => ({
  first: new Uint32Array(taskCount + 2),
  list: new Uint32Array(total("edges")),
});
const producers = edgeIndex();
const consumers = edgeIndex();
const lanes = [];

const neighbours = (index, task) => index.list.subarray(index.first[task], index.first[task + 1]);
const hasRun = (task) => tasks.firstLane[task] >= 0;

// `busy[i]` is the length of the first i slices together.
function emptySlices(count, hasTasks) {
  return {
    count,
    start: new Float64Array(count),
    end: new Float64Array(count),
    busy: new Float64Array(count + 1),
    what: new Uint32Array(count),
    task: hasTasks ? new Uint32Array(count) : null,
  };
}

function unpack(text) {
  let at = 0;
  function nextNumber() {
    for (let n = 0, weight = 1; ; weight *= 32) {
      const digit = text.charCodeAt(at++) - 63;
      n += (digit & 31) * weight;
      if (!(digit >= 32)) return n;
    }
  }

  function unpackTasks(rank, firstTask, firstOrigin) {
    for (let t = firstTask; t < firstTask + rank.tasks; t++) {
      tasks.id[t] = t - firstTask;
      const originAndMark = nextNumber();
      tasks.origin[t] = firstOrigin + (originAndMark >>> 1);
      tasks.critical[t] = originAndMark & 1;
      producers.first[t + 1] = producers.first[t] + nextNumber();
      for (let e = producers.first[t]; e < producers.first[t + 1]; e++) {
        producers.list[e] = t - nextNumber();
        consumers.first[producers.list[e] + 2]++;
      }
    }
  }

  function unpackLane(rank, track, firstTask) {
    const s = emptySlices(track.count, track.kind === "core" || track.kind === "pipe");
    for (let i = 0, time = rank.offset, t = firstTask; i < s.count; i++) {
      s.start[i] = time += nextNumber();
      s.end[i] = time += nextNumber();
      s.busy[i + 1] = s.busy[i] + s.end[i] - s.start[i];
      s.what[i] = nextNumber();
      if (!s.task) continue;
      const step = nextNumber();
      s.task[i] = t += step % 2 ? -(step + 1) / 2 : step / 2;
      if (track.kind === "pipe") continue;
      tasks.busy[t] += time - s.start[i];
      if (s.start[i] < tasks.start[t]) [tasks.start[t], tasks.firstLane[t]] = [s.start[i], lanes.length];
      if (time >= tasks.end[t]) [tasks.end[t], tasks.lastLane[t]] = [time, lanes.length];
    }
    lanes.push({ ...track, rank: rank.rank, slices: s, marked: null });
  }

  let firstTask = 0, firstOrigin = 0;
  for (const rank of run.ranks) {
    unpackTasks(rank, firstTask, firstOrigin);
    for (const track of rank.tracks) unpackLane(rank, track, firstTask);
    firstTask += rank.tasks;
    firstOrigin += rank.origins.length;
  }
  for (let t = 0; t < taskCount; t++) consumers.first[t + 2] += consumers.first[t + 1];
  for (let t = 0; t < taskCount; t++)
    for (let e = producers.first[t]; e < producers.first[t + 1]; e++)
      consumers.list[consumers.first[producers.list[e] + 1]++] = t;
}
unpack($("numbers").textContent);

// The first position from `low` whose value is at least `value`.
function firstAtLeast(sorted, value, low = 0) {
  let high = low;
  for (let step = 1; high < sorted.length && sorted[high] < value; step *= 2) {
    low = high + 1;
    high += step;
  }
  for (high = Math.min(high, sorted.length); low < high; ) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function kernelOf(slices, i) {
  const kernels = origins[tasks.origin[slices.task[i]]].kernels;
  return kernels[slices.what[i] % kernels.length];
}

const sliceName = (lane, s, i) =>
  s.task ? run.kernels[kernelOf(s, i)].name : run.phases[lane.kind][s.what[i]];

const originName = (origin) => origin.kernels.map((k) => run.kernels[k].name).join(" + ");
const taskName = (task) => originName(origins[tasks.origin[task]]) || "(no kernel)";

// The slices of the marked tasks, as slices of their own, so that none is lost among the others.
function markedSlices(all, marks) {
  let count = 0;
  for (let i = 0; i < all.count; i++) count += marks[all.task[i]];
  const s = emptySlices(count, true);
  for (let i = 0, n = 0; n < count; i++) {
    if (!marks[all.task[i]]) continue;
    s.start[n] = all.start[i];
    s.end[n] = all.end[i];
    s.what[n] = all.what[i];
    s.task[n] = all.task[i];
    s.busy[n + 1] = s.busy[n] + all.end[i] - all.start[i];
    n++;
  }
  return s;
}

// Up to `most` neighbours that ran, looking through tasks that only order others.
function neighboursThatRan(index, task, most) {
  const found = [], seen = new Set([task]);
  for (const from of seen) {
    if (from !== task && hasRun(from)) continue;
    for (const next of neighbours(index, from)) {
      if (seen.has(next)) continue;
      if (found.length === most || seen.size > 20 * most) return found;
      seen.add(next);
      if (hasRun(next)) found.push(next);
    }
  }
  return found;
}

// With three digits, or as many decimals as tell it from a time `step` away.
function formatTime(ns, step) {
  const power = Math.min(3, Math.max(0, Math.floor(Math.log10(Math.abs(ns) || 1) / 3)));
  const value = ns / 1000 ** power;
  const decimals = step
    ? -Math.floor(Math.log10(step / 1000 ** power) + 1e-9)
    : 2 - Math.floor(Math.log10(Math.abs(value) || 1));
  return `${value.toFixed(Math.min(Math.max(decimals, 0), 3 * power))} ${["ns", "µs", "ms", "s"][power]}`;
}

const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
