// The server's page: it sends a photo, a text or rows, and shows the answer.
const settings = JSON.parse(document.body.dataset.settings);
const $ = id => document.getElementById(id);
const LEAST_KEYPOINT_SCORE = 0.5, SHOWN_CLASSES = 5;
// The columns that objects have of themselves, each with its name in a row.
const OWN_FIELDS = {
  boxes: "box", scores: "score", class_ids: "class_id", labels: "label", masks: "mask", areas: "area",
  polygons: "polygons", corners: "corners", keypoints: "keypoints", track_ids: "track_id",
};
let photo = null, preview = null, query = "", latest = 0;

function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function say(text, failed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", failed);
}

// Asking

async function ask(route, body) {
  // A header holds bytes, so a key outside ASCII goes as its UTF-8.
  const key = String.fromCharCode(...new TextEncoder().encode($("key").value.trim()));
  const headers = settings.needsKey ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(route, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new Error("The server did not answer. Check that it is still running.");
  });
  if (response.status === 401) {
    throw new Error(key ? "That API key is wrong." : "The API key is missing. Enter it above.");
  }
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw new Error(inPlainWords(answer.error ?? `The server answered with status ${response.status}.`));
}

function inPlainWords(message) {
  return message.replace(/^input (\d+):/, (_, row) => settings.takes === "row" ? `Row ${Number(row) + 1}:` : "The text");
}

function checkSize(size, name) {
  // A browser would still be sending when the refusal came, and would not read it.
  if (size > settings.maxBodyMb * 2 ** 20) {
    throw new Error(`${name} is over ${settings.maxBodyMb} MB, which is the most that this server takes.`);
  }
}

// `work` gives the predictions, and may give a picture. Only the latest answer is shown.
async function run(work) {
  const request = ++latest, start = performance.now();
  for (const id of ["boxes", "shapes", "warnings", "table", "answer", "legend", "verdict"]) $(id).replaceChildren();
  $("heat").hidden = true;
  say("Working…");
  try {
    const { predictions, picture, warnings = [] } = await work();
    const time = `${Math.round(performance.now() - start)} ms`;
    const [first] = predictions, names = first.probabilities || hasKeypoints(first) ? await ask("classes") : {};
    if (request !== latest) return;
    if (picture) await Object.assign($("photo"), { src: picture.image }).decode();
    if (request !== latest) return;
    $("warnings").append(...warnings.map(text => element("li", {}, inPlainWords(text))));
    $("view").hidden = !picture;
    $("slider").hidden = !first.boxes;
    if (first.boxes) drawPrediction(first, picture, names.keypoint_names);
    else showAnswers(predictions, names.class_names);
    if (first.heat_map) await showVerdict(first);
    if (request !== latest) return;
    say(first.boxes ? `${first.boxes.length} found in ${time}` : `Answered in ${time}`);
  } catch (error) {
    if (request !== latest) return;
    $("view").hidden = true;
    say(error.message, true);
  }
}

function sendPhoto(file) {
  if (!file || settings.takes !== "image") return;
  if (file !== photo) [photo, preview] = [file, null];
  run(async () => {
    checkSize(file.size, file.name);
    const form = new FormData();
    form.append("file", file);
    const { predictions } = await ask(`predict${query}`, form);
    // Browsers turn some formats differently, and show others not at all. So the server draws the photo.
    const picture = (file === photo && preview) || await ask("preview", form);
    if (file === photo) preview = picture;
    return { predictions, picture };
  });
}

function sendForm() {
  run(() => {
    const inputs = settings.takes === "text" ? [$("input").value] : parseRows($("input").value);
    const body = new Blob([JSON.stringify({ inputs })], { type: "application/json" });
    checkSize(body.size, "The text");
    return ask("predict", body);
  });
}

// A row, a list of them, or rows between commas or on lines of their own.
function parseRows(text) {
  let rows;
  try {
    rows = JSON.parse(`[${text.replace(/}\s*\n\s*{/g, "},\n{").replace(/,\s*$/, "")}]`).flat();
  } catch {
    rows = [];
  }
  if (rows.length && rows.every(row => row?.constructor === Object)) return rows;
  throw new Error(`Write each row like this one: ${JSON.stringify(settings.example)}`);
}

// Answers that are not objects in a photo

function showAnswers(predictions, classNames) {
  const [first] = predictions;
  if (classNames) {
    const ranked = first.probabilities.map((value, id) => [classNames[id], value]).sort((a, b) => b[1] - a[1]);
    const rows = ranked.slice(0, SHOWN_CLASSES).map(([name, value]) => [name, value, element("meter", { value })]);
    showTable(["class", "probability", ""], rows);
  } else if (predictions.length > 1) {
    showTable(["row", ...Object.keys(first)], predictions.map((each, row) => [row + 1, ...Object.values(each)]));
  } else {
    $("answer").textContent = JSON.stringify(first, null, 2);
  }
}

function showTable(header, rows) {
  const cell = value => typeof value === "number"
    ? element("td", { className: "number" }, Math.abs(value) < 1e3 ? Number(value.toPrecision(4)) : Math.round(value))
    : element("td", {}, value);
  const head = element("tr", {}, ...header.map(title => element("th", {}, title)));
  $("table").append(element("table", {}, head, ...rows.map(row => element("tr", {}, ...row.map(cell)))));
}

// An anomaly model's verdict. Its heat map is clear up to half the threshold, then yellow, and red at it.

async function showVerdict({ is_anomalous, score, threshold, heat_map }) {
  const request = latest, levels = element("img", { src: heat_map });
  await levels.decode();
  if (request !== latest) return;
  $("verdict").className = is_anomalous ? "fail" : "pass";
  $("verdict").append(element("b", {}, is_anomalous ? "Fail" : "Pass"), `score ${score.toFixed(3)}, threshold ${threshold.toFixed(3)}`);
  const { clientWidth: width, clientHeight: height } = $("photo");
  const context = Object.assign($("heat"), { width, height, hidden: false }).getContext("2d");
  context.drawImage(levels, 0, 0, width, height);
  const pixels = context.getImageData(0, 0, width, height);
  for (let place = 0; place < pixels.data.length; place += 4) {
    const warmth = Math.min(Math.max(pixels.data[place] / 255 * 2 / threshold - 1, 0), 1);
    pixels.data.set([255, 220 * (1 - warmth ** 2), 0, 102 * warmth], place);
  }
  context.putImageData(pixels, 0, 0);
}

// Objects. Everything is placed in the pixels of the original photo.

function drawPrediction(found, picture, pointNames = []) {
  $("legend").append(...pointNames.map((name, point) => element("span", { style: `--colour: ${colourOf(point)}` }, name)));
  $("shapes").setAttribute("viewBox", `0 0 ${picture.width} ${picture.height}`);
  drawObjects(found, picture);
  placeLabels();
  const stages = stagesOf(found), cells = row => stages.map(name => captionOf(found[name][row]));
  if (stages.length) showTable(["object", "score", ...stages], found.labels.map((label, row) => [label, found.scores[row], ...cells(row)]));
}

// A pipeline's later stages each have an answer for each object, or null. Objects inside it come as a list of rows.
const stagesOf = found => Object.keys(found).filter(name => !(name in OWN_FIELDS) && Array.isArray(found[name]));

const hasKeypoints = found => found.keypoints || found.boxes && stagesOf(found).some(name => found[name].some(answer => answer?.[0]?.keypoints));

function captionOf(answer) {
  if (Array.isArray(answer)) return answer.map(row => fullCaption(asColumns([row]), 0, row.label)).join(", ");
  if (answer?.is_anomalous !== undefined) return answer.is_anomalous ? "anomalous" : "good";
  return answer?.text ?? answer?.label ?? "";
}

function fullCaption(found, row, start) {
  const answers = stagesOf(found).map(name => found[name][row]).filter(answer => !Array.isArray(answer));
  return [start, ...answers.map(captionOf)].filter(Boolean).join(": ");
}

function asColumns(rows) {
  const plural = key => Object.keys(OWN_FIELDS).find(name => OWN_FIELDS[name] === key) ?? key;
  return Object.fromEntries(Object.keys(rows[0]).map(key => [plural(key), rows.map(row => row[key])]));
}

function drawObjects(found, { width, height }) {
  found.boxes.forEach((_, row) => {
    const colour = colourOf(found.class_ids[row]);
    const rings = [...found.polygons?.[row] ?? [], ...found.corners ? [found.corners[row]] : []];
    if (rings.length) path(rings.map(ring => `M${ring.join(" ")}Z`).join(""), colour, "outline");
    if (found.masks) drawMask(found.masks[row], colour);
    found.keypoints?.[row].forEach(([x, y, score], point) => {
      if (score < LEAST_KEYPOINT_SCORE) return;
      for (const kind of ["rim", "dot"]) path(`M${x},${y}h0`, colourOf(point), kind);
    });
    $("boxes").append(box(found, row, width, height));
    for (const answer of stagesOf(found).map(name => found[name][row])) {
      const parts = answer?.regions ?? answer;
      if (parts?.[0]?.box) drawObjects(asColumns(parts), { width, height });
    }
  });
}

const colourOf = id => `hsl(${id * 137.5 + 50} 90% 60%)`;

function path(d, colour, kind) {
  const made = $("shapes").appendChild(document.createElementNS($("shapes").namespaceURI, "path"));
  made.setAttribute("d", d);
  made.setAttribute("class", kind);
  made.style.setProperty("--colour", colour);
}

function box(found, row, width, height) {
  const [left, top, right, bottom] = found.boxes[row];
  const text = fullCaption(found, row, `${found.labels[row]} ${found.scores[row].toFixed(2)}`);
  const made = element("div", { className: "box", title: text }, element("span", {}, text));
  made.classList.toggle("upright", !found.corners);
  made.style.cssText = `--colour: ${colourOf(found.class_ids[row])};
    left: ${100 * left / width}%; width: ${100 * (right - left) / width}%;
    top: ${100 * top / height}%; height: ${100 * (bottom - top) / height}%`;
  // A rotated box touches the top of its upright one with one corner, where the label goes.
  const [x] = found.corners?.[row].reduce((a, b) => b[1] + b[0] / 1e3 < a[1] + a[0] / 1e3 ? b : a) ?? [left];
  made.dataset.labelAt = x / width;
  return made;
}

// Each label stands on its box, unless it would leave the photo.
function placeLabels() {
  const room = $("view").clientWidth;
  $("boxes").querySelectorAll("span").forEach(label => label.style.maxWidth = `${room - 8}px`);
  const places = [...$("boxes").children].map(({ firstChild: label, offsetLeft, offsetTop, dataset }) => [
    label,
    Math.max(0, Math.min(dataset.labelAt * room - 2, room - label.offsetWidth)) - offsetLeft,
    Math.max(-label.offsetHeight, -offsetTop),
  ]);
  for (const [label, left, top] of places) Object.assign(label.style, { left: `${left}px`, top: `${top}px` });
}

function drawMask({ size: [height], counts }, colour) {
  const columns = new Map(); // for each x, the y at which the mask starts and stops in turn
  let end = 0;
  runLengths(counts).forEach((length, index) => {
    let place = end;
    end += length;
    while (index % 2 && place < end) {
      const x = Math.floor(place / height), stop = Math.min(end, (x + 1) * height);
      columns.set(x, [...columns.get(x) ?? [], place - x * height, stop - x * height]);
      place = stop;
    }
  });
  const spans = (ys, draw) => ys.map((y, index) => index % 2 ? draw(ys[index - 1], y) : "").join("");
  let area = "", edge = "";
  for (const [x, ys] of columns) {
    area += spans(ys, (from, to) => `M${x},${from}h1V${to}h-1Z`);
    // Sorted together, two columns' ends enclose just the stretches in which they differ.
    const changes = [...ys, ...columns.get(x - 1) ?? []].sort((a, b) => a - b);
    edge += ys.map(y => `M${x},${y}h1`).join("") + spans(changes, (from, to) => from < to ? `M${x},${from}V${to}` : "");
    if (!columns.has(x + 1)) edge += spans(ys, (from, to) => `M${x + 1},${from}V${to}`);
  }
  path(area, colour, "area");
  path(edge, colour, "edge");
}

// COCO's text has five bits of a signed number in each letter. From the fourth on, a number is a difference.
function runLengths(text) {
  const lengths = [];
  let value = 0, weight = 1;
  for (const letter of text) {
    const bits = letter.charCodeAt(0) - 48;
    value += (bits & 31) * weight;
    weight *= 32;
    if (bits & 32) continue;
    lengths.push(value - (bits & 16 ? weight : 0) + (lengths.length > 2 ? lengths.at(-2) : 0));
    [value, weight] = [0, 1];
  }
  return lengths;
}

document.title = $("name").textContent = settings.name;
$("key-field").hidden = !settings.needsKey;
$("drop").hidden = settings.takes !== "image";
$("form").hidden = settings.takes === "image";
$("threshold").value = $("threshold-text").value = settings.threshold?.toFixed(2) ?? 0.5;
$("hint").textContent = settings.takes === "text" ? "A text" : "A row, or several with commas between them";
$("input").value = settings.takes === "text" ? settings.example : JSON.stringify(settings.example, null, 2);

$("file").onchange = ({ target }) => {
  sendPhoto(target.files[0]);
  target.value = ""; // or choosing the same file again would be no change
};
$("key").onchange = () => sendPhoto(photo);
$("threshold").oninput = event => $("threshold-text").value = event.target.value;
$("threshold").onchange = event => { query = `?threshold=${event.target.value}`; sendPhoto(photo); };
$("form").onsubmit = event => { event.preventDefault(); sendForm(); };
document.onpaste = event => sendPhoto(event.clipboardData.files[0]);
document.ondragover = event => { event.preventDefault(); document.body.className = "dragging"; };
document.ondragleave = () => document.body.className = "";
document.ondrop = event => { event.preventDefault(); document.body.className = ""; sendPhoto(event.dataTransfer.files[0]); };
window.onresize = placeLabels;
