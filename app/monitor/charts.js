// The mouth and the last seconds of one stream.

import { byId, write } from "./dom.js";

const TICK_RATE = 30;
const MOST_SECONDS = 6;
const LEAST_TICK_PIXELS = 4;
const LABEL_PIXELS = 13;
const LEVEL_RANGE_DECIBELS = 70;

const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`);
const bytes = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** Clears a chart, and gives its ticks in CSS pixels, so that text has one size at any width. */
function chart(id, stream) {
  const canvas = byId(id);
  const { clientWidth, clientHeight: height } = canvas;
  canvas.width = clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const step = Math.max(clientWidth / MOST_SECONDS / TICK_RATE, LEAST_TICK_PIXELS);
  const ticks = (stream?.series[id] ?? []).map(([seconds, value]) => {
    const age = Math.round((stream.seconds - seconds) * TICK_RATE);
    return { x: Math.floor(clientWidth - step * (1 + age)), value };
  });
  return { pen, ticks: ticks.filter(({ x }) => x >= -step), width: Math.ceil(step), height };
}

function drawLevel(stream) {
  const { pen, ticks, width, height } = chart("level", stream);
  pen.fillStyle = colour("sound");
  for (const { x, value } of ticks) {
    pen.fillRect(x, height, width, -height * Math.max(0.02, 1 + value / LEVEL_RANGE_DECIBELS));
  }
  write(byId("silence"), stream?.lacksSound ? "(no sound)" : "");
}

function drawWeight(stream) {
  const { pen, ticks, width, height } = chart("weight", stream);
  for (const { x, value } of ticks) {
    pen.fillStyle = colour("lips");
    pen.fillRect(x, 0, width, height);
    pen.fillStyle = colour("sound");
    pen.fillRect(x, height, width, -height * value);
  }
}

/** A row for each word or phoneme, under silence's. The likeliest is named where there is room. */
function drawPosteriors(id, shade, stream, rows) {
  const { pen, ticks, width, height } = chart(id, stream);
  const runs = [];
  for (const { x, value } of ticks) {
    const shares = bytes(value);
    const step = (height - LABEL_PIXELS) / shares.length;
    shares.forEach((share, row) => {
      if (share < 20) return;
      Object.assign(pen, { fillStyle: row ? shade : "#667", globalAlpha: share / 255 });
      pen.fillRect(x, LABEL_PIXELS + row * step, width, Math.max(step, 2));
    });
    const best = shares.length === rows.length ? shares.indexOf(Math.max(...shares)) : 0;
    if (runs.at(-1)?.row === best) runs.at(-1).length++;
    else runs.push({ row: best, x, y: LABEL_PIXELS + best * step - 2, length: 1 });
  }
  const font = `${LABEL_PIXELS}px system-ui, sans-serif`;
  Object.assign(pen, { globalAlpha: 1, fillStyle: colour("text"), font });
  Object.assign(pen, { strokeStyle: colour("well"), lineWidth: 3, lineJoin: "round" });
  const drawn = [];
  for (const { row, x, y, length } of runs) {
    const isCovered = drawn.some((each) => x < each.right && Math.abs(y - each.y) < LABEL_PIXELS);
    if (!row || length < 2 || x < 0 || isCovered) continue;
    pen.strokeText(rows[row], x, y);
    pen.fillText(rows[row], x, y);
    drawn.push({ y, right: x + pen.measureText(rows[row]).width + 2 });
  }
}

function drawMouth(mouth) {
  const { width, height, pixels } = mouth ?? { width: 1, height: 1, pixels: "" };
  const image = new ImageData(width, height);
  bytes(pixels).forEach((grey, at) => image.data.set([grey, grey, grey, 255], 4 * at));
  Object.assign(byId("mouth"), { width, height }).getContext("2d").putImageData(image, 0, 0);
}

let hasShownLips = false;

/** `stream` is null when there is nothing fresh to show of `source`. */
export function showStream({ stream, rows, hasLips }, source) {
  hasShownLips ||= hasLips || Boolean(stream?.series.video.length);
  byId("lips").hidden = !hasShownLips;
  if (stream?.mouth || hasShownLips) byId("mouth").hidden = false;
  const absent = source ? `${source} is not playing.` : "Nothing is playing.";
  write(byId("playing"), stream ? `Now: ${stream.name}` : absent);
  const face = stream && !stream.mouth ? "No mouth is in view." : "";
  write(byId("face"), hasShownLips ? face : "This model goes by sound. It has learnt no lips.");
  drawMouth(stream?.mouth);
  drawLevel(stream);
  drawWeight(stream);
  drawPosteriors("audio", colour("sound"), stream, rows);
  drawPosteriors("video", colour("lips"), stream, rows);
}
