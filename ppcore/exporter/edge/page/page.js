// The page: it takes a photo or the camera's frames, and draws the model's answer.
const $ = id => document.getElementById(id);
const SHOWN_CLASSES = 5, findsObjects = Boolean(BUNDLE.processor.find_boxes);
const colourOf = id => `hsl(${id * 137.5 + 50} 90% 60%)`;
let model, photo = null, camera = null, turn = Promise.resolve();

function say(text, failed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", failed);
}

function canvasOf(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height }).getContext("2d", { willReadFrequently: true });
}

function pixelsOf(source, width, height) {
  const context = canvasOf(width, height);
  context.drawImage(source, 0, 0);
  return context.getImageData(0, 0, width, height);
}

// The runtime takes one call at a time.
function show(pixels) {
  return turn = turn.then(async () => {
    const start = performance.now(), found = await model.predict(pixels, Number($("threshold").value));
    const time = `${Math.round(performance.now() - start)} ms`;
    draw(pixels, findsObjects ? found : []);
    const listed = findsObjects ? found : found.slice(0, SHOWN_CLASSES);
    $("answers").replaceChildren(...listed.map(each => Object.assign(document.createElement("li"), { textContent: caption(each) })));
    say(findsObjects ? `${found.length} found in ${time}` : `Answered in ${time}`);
  }).catch(error => say(`The model failed: ${error.message ?? error}`, true));
}

const caption = ({ label, score }) => `${label} ${score.toFixed(2)}`;

function draw(pixels, found) {
  const context = Object.assign($("view"), { width: pixels.width, height: pixels.height, hidden: false }).getContext("2d");
  const unit = pixels.width / $("view").clientWidth; // one of the screen's pixels
  context.putImageData(pixels, 0, 0);
  Object.assign(context, { lineWidth: 2 * unit, font: `${12 * unit}px system-ui, sans-serif`, textBaseline: "middle" });
  for (const each of [...found].reverse()) {
    const [left, top, right, bottom] = each.box, width = context.measureText(caption(each)).width + 6 * unit;
    context.strokeStyle = context.fillStyle = colourOf(each.classId);
    if (each.mask?.pixels.length) context.drawImage(tinted(each.mask, colourOf(each.classId)), each.mask.left, each.mask.top);
    context.strokeRect(left, top, right - left, bottom - top);
    const x = Math.max(0, Math.min(left - unit, pixels.width - width)), y = Math.max(0, top - 18 * unit);
    context.fillRect(x, y, width, 18 * unit);
    context.fillStyle = "#000";
    context.fillText(caption(each), x + 3 * unit, y + 9 * unit);
  }
}

function tinted({ width, height, pixels }, colour) {
  const context = canvasOf(width, height), shape = context.createImageData(width, height);
  pixels.forEach((isInside, place) => shape.data[4 * place + 3] = 100 * isInside);
  context.putImageData(shape, 0, 0);
  Object.assign(context, { globalCompositeOperation: "source-in", fillStyle: colour }).fillRect(0, 0, width, height);
  return context.canvas;
}

async function openPhoto(file) {
  if (!file || !model) return;
  stopCamera();
  // Training ignores colour profiles too.
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => null);
  if (bitmap) return show(photo = pixelsOf(bitmap, bitmap.width, bitmap.height));
  await turn;
  [photo, $("view").hidden] = [null, true];
  $("answers").replaceChildren();
  say(`This browser cannot read ${file.name}. Choose a JPEG or a PNG.`, true);
}

async function startCamera() {
  if (!navigator.mediaDevices) return say("Browsers give the camera only to pages on https, on localhost or on the disk.", true);
  const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    stopCamera(); // that of an earlier click
    camera = video.srcObject = stream;
    $("camera").textContent = "Stop the camera";
    await video.play();
  } catch (error) {
    stopCamera();
    return say(`The camera did not start: ${error.message}`, true);
  }
  while (camera === video.srcObject && camera.active) {
    await show(photo = pixelsOf(video, video.videoWidth, video.videoHeight));
    await new Promise(requestAnimationFrame);
  }
}

function stopCamera() {
  camera?.getTracks().forEach(track => track.stop());
  camera = null;
  $("camera").textContent = "Use the camera";
}

document.title = $("name").textContent = BUNDLE.name;
$("slider").hidden = !findsObjects;
$("threshold").value = $("least").value = BUNDLE.processor.threshold?.toFixed(2) ?? 0;

$("file").onchange = ({ target }) => {
  openPhoto(target.files[0]);
  target.value = ""; // or choosing the same file again would be no change
};
$("camera").onclick = () => camera ? stopCamera() : startCamera();
$("threshold").oninput = ({ target }) => $("least").value = target.value;
$("threshold").onchange = () => photo && !camera && show(photo);
document.onpaste = event => openPhoto(event.clipboardData.files[0]);
document.ondragover = event => event.preventDefault();
document.ondrop = event => { event.preventDefault(); openPhoto(event.dataTransfer.files[0]); };

loadModel().then(loaded => {
  model = loaded;
  $("controls").disabled = false;
  say("Ready");
}, error => say(`The model did not load: ${error.message ?? error}`, true));
