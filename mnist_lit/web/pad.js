"use strict";

const $ = (id) => document.getElementById(id);
const pad = $("pad");
const pen = pad.getContext("2d");
const NOTES = { blank: "Nothing is written here.", "no writing": "That does not look like writing." };

let draws = true; // A model that is not of ink takes only pictures.
let input = { strokes: [] }; // Or { file, bitmap }.
let earlier = []; // What Undo goes back to.
let pointer = null;
let isAsking = false;
let isStale = false; // The input has changed since the question that is under way.
let isGone = false;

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

async function take(file) {
  // The server reads formats that a browser cannot show.
  if (file) replace({ file, bitmap: await createImageBitmap(file).catch(() => null) });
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
  Object.assign($("label"), { textContent: label ?? "", className: label?.length > 6 ? "long" : "" });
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
  if ((isStale = isAsking) || isGone) return;
  if (isEmpty()) return trouble(""), show({});
  isAsking = true;
  try {
    const body = new FormData();
    body.append("file", input.file ?? (await new Promise((done) => pad.toBlob(done))));
    const response = await fetch("predict", { method: "POST", body });
    const answer = await response.json().catch(() => ({ detail: "the server could not answer." }));
    trouble(response.ok ? "" : `That did not work: ${answer.detail}`);
    show(response.ok ? answer : {});
  } catch {
    await meetServer();
    if (!isGone) trouble("That picture could not be sent. Is it too large?");
  }
  isAsking = false;
  if (isStale) ask();
}

async function meetServer() {
  const model = await fetch("model").then((response) => response.json()).catch(() => null);
  const wasGone = isGone;
  if ((isGone = !model)) {
    trouble("The server is gone. Start it again, and this page will go on by itself.");
    return show({});
  }
  draws = model.draws;
  $("model").textContent = `${model.name} · ${model.class_names.length} classes`;
  document.body.classList.toggle("upload-only", !draws);
  if (!draws) $("hint").textContent = "Drop, paste or choose a picture";
  if (wasGone) ask();
}

paint();
meetServer();
setInterval(meetServer, 1500);
