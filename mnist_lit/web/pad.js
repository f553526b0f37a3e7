"use strict";

const $ = (id) => document.getElementById(id);
const pad = $("pad");
const pen = pad.getContext("2d");
const NOTES = {
  blank: "Nothing is written here.",
  "no writing": "That does not look like writing.",
  "a point or a sign": "This model reads no points or signs.",
  "joined characters": "This model reads only characters that stand apart.",
};
const GONE = "The server is gone, or does not answer. This page goes on by itself when it is back.";
const SLOW = 400, PATIENCE = 10000; // Milliseconds until the page says that it waits, and gives up.

let draws = true; // A model that is not of ink takes only pictures.
let input = { strokes: [] }; // Or { file, bitmap }.
let earlier = []; // What Undo goes back to.
let pointer = null;
let question = null; // The one that is under way.
let isStale = false; // The input has changed since the question that is under way.
let isGone = false;
let mostBytes = Infinity;

const isEmpty = () => !input.file && !input.strokes.length;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children); // Strings become text, never markup.
  return node;
}

// Drawing.

function paint() {
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, pad.width, pad.height);
  if (input.bitmap) {
    const scale = Math.min(pad.width / input.bitmap.width, pad.height / input.bitmap.height);
    const [width, height] = [input.bitmap.width * scale, input.bitmap.height * scale];
    pen.drawImage(input.bitmap, (pad.width - width) / 2, (pad.height - height) / 2, width, height);
  }
  Object.assign(pen, { strokeStyle: "#1c2233", lineWidth: 11, lineCap: "round", lineJoin: "round" });
  for (const stroke of input.strokes ?? []) {
    pen.beginPath();
    pen.moveTo(...stroke[0]);
    stroke.forEach(([x, y], n) => {
      const [nextX, nextY] = stroke[n + 1] ?? [x + 0.01, y];
      pen.quadraticCurveTo(x, y, (x + nextX) / 2, (y + nextY) / 2);
    });
    pen.stroke();
  }
  $("hint").hidden = !isEmpty();
  $("undo").disabled = !earlier.length;
  $("clear").disabled = isEmpty();
}

function changed() {
  paint();
  ask();
}

function replace(next) {
  earlier = [...earlier.slice(-99), input];
  input = next;
  changed();
}

function place(event) {
  const box = pad.getBoundingClientRect();
  const scale = pad.width / box.width;
  return [(event.clientX - box.left) * scale, (event.clientY - box.top) * scale];
}

pad.addEventListener("pointerdown", (event) => {
  if (!draws || pointer !== null || event.button) return;
  pad.setPointerCapture((pointer = event.pointerId));
  replace({ strokes: [...(input.strokes ?? []), [place(event)]] });
});
pad.addEventListener("pointermove", (event) => {
  if (event.pointerId !== pointer || !input.strokes?.length) return;
  input.strokes.at(-1).push(place(event));
  changed();
});
pad.addEventListener("lostpointercapture", () => (pointer = null));
pad.addEventListener("click", () => draws || $("file").click());

$("clear").onclick = () => replace({ strokes: [] });
$("undo").onclick = () => {
  input = earlier.pop();
  changed();
};
addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key === "z") $("undo").click();
});

// Pictures.

async function take(chosen) {
  if (!chosen) return;
  const before = input;
  if (chosen.size > mostBytes) return trouble(`That picture is over ${mostBytes / 2 ** 20} MiB.`);
  // A copy, since Undo may come back to it after the file has gone.
  const bytes = await chosen.arrayBuffer().catch(() => null);
  if (!bytes) return trouble("That file cannot be read. Has it been moved or deleted?");
  const file = new Blob([bytes]);
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (input === before) replace({ file, bitmap }); // Unless something was done meanwhile.
}

$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => take(target.files[0]).then(() => (target.value = ""));
addEventListener("paste", (event) => take(event.clipboardData.files[0]));
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") take(event.dataTransfer.files[0]);
  });
}

// Answers.

function trouble(message) {
  Object.assign($("trouble"), { textContent: message, hidden: !message });
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;

function showBars(likeliest) {
  const rows = likeliest.map(({ label, probability }) => {
    const fill = element("div", { className: "fill" });
    fill.style.width = percent(probability);
    const share = element("span", { className: "share" }, percent(probability));
    return element("li", {}, element("span", {}, label), element("div", { className: "track" }, fill), share);
  });
  $("bars").replaceChildren(...rows);
}

function show({ label = null, confidence = null, note = "", characters = [] }) {
  // The server parts lines by spaces, but a class name may have some too.
  const lines = characters.length > 1 ? label.split(" ") : [label ?? ""];
  const longest = Math.max(...lines.map((line) => line.length), 3 * lines.length);
  Object.assign($("label"), { textContent: lines.join("\n"), className: characters.length > 1 ? "lines" : "" });
  $("label").style.setProperty("--characters", longest);
  $("result").classList.remove("waiting");
  $("confidence").textContent = label === null ? (NOTES[note] ?? note) : `${percent(confidence)} sure`;
  const buttons = characters.map(({ seen, likeliest }) => {
    const onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      showBars(likeliest);
    };
    const button = element("button", { onclick }, element("img", { src: seen, alt: likeliest[0].label }));
    return button;
  });
  $("seen").replaceChildren(...buttons);
  if (buttons.length) buttons.at(-1).click();
  else showBars([]);
}

// One question at a time, so that answers cannot overtake each other.
async function ask() {
  if (isEmpty()) {
    question?.abort();
    if (!isGone) trouble("");
    return show({});
  }
  if ((isStale = question !== null) || isGone) return;
  const asked = input;
  const { signal } = (question = new AbortController());
  const timer = setTimeout(() => isEmpty() || $("result").classList.add("waiting"), SLOW);
  try {
    const body = new FormData();
    body.append("file", asked.file ?? (await new Promise((done) => pad.toBlob(done))));
    if (asked.file && !asked.bitmap) body.append("preview", "true"); // A format that browsers lack.
    const limit = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]);
    const response = await fetch("predict", { method: "POST", body, signal: limit });
    const answer = await response.json();
    if (answer.preview) {
      await (asked.bitmap = element("img", { src: answer.preview })).decode();
      paint();
    }
    signal.throwIfAborted();
    trouble(response.ok ? "" : `That did not work: ${answer.detail}`);
    const isLate = isStale && $("result").classList.contains("waiting");
    if (!isLate) show(response.ok ? answer : {});
  } catch (error) {
    if (!signal.aborted) {
      isGone = error.name === "TypeError"; // No connection.
      trouble(isGone ? GONE : "The server does not answer to that.");
      show({});
    }
  }
  clearTimeout(timer);
  question = null;
  if (isStale) ask();
}

async function meetServer() {
  const answered = fetch("model", { signal: AbortSignal.timeout(PATIENCE) });
  const model = await answered.then((response) => response.json()).catch(() => null);
  setTimeout(meetServer, 1500);
  const wasGone = isGone;
  if ((isGone = !model)) return trouble(GONE), show({});
  [draws, mostBytes] = [model.draws, model.most_bytes];
  $("model").textContent = `${model.name} · ${model.class_names.length} classes`;
  document.body.classList.toggle("upload-only", !draws);
  if (!draws) $("hint").textContent = "Drop, paste or choose a picture";
  if (wasGone) trouble(""), ask();
}

paint();
meetServer();
