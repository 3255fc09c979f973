// The page holds the photo and its preview, and the server keeps neither. A click sends back the
// preview, which needs no pass of the network. Only a download sends the photo again.

const PREVIEW_TYPE = "application/vnd.connnet.preview";
const DROPPED_BRIGHTNESS = 0.45;

const [fileInput, status, invitation, editor, canvas, tags, result, options, download] = [
  "file", "status", "invitation", "editor", "photo", "tags", "result", "options", "download",
].map((id) => document.getElementById(id));

// The photo's `file`, the server's `preview` of it with its `image` and `sealed` form, and `objects`.
// Each object has a `mask` and a `point` that chooses it, in the preview's pixels.
let photo = null;
let opening = new AbortController();
let rendering = new AbortController();
let lastDownload = "";

async function post(path, body, query, signal) {
  const request = { method: "POST", body, signal };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, request).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  const cause = await response.text();
  throw new Error(cause.replace("the body", () => body.name ?? "the preview"));
}

function say(text, failed = false) {
  status.textContent = text;
  status.classList.toggle("failed", failed);
}

async function open(file) {
  if (!file) return;
  opening.abort();
  rendering.abort();
  opening = new AbortController();
  const { signal } = opening;
  photo = null;
  editor.hidden = true;
  invitation.hidden = false;
  say(`Looking at ${file.name}…`);
  const preview = await (await post("preview", file, [], signal)).json();
  const image = new Image();
  image.src = preview.picture;
  await image.decode();
  signal.throwIfAborted();
  const objects = preview.points.map((point, index) => objectAt(point, preview.instances[index]));
  const sealed = new Blob([preview.sealed], { type: PREVIEW_TYPE });
  photo = { file, preview, sealed, image, objects };
  [canvas.width, canvas.height] = [image.width, image.height];
  editor.style.setProperty("--aspect", image.width / image.height);
  result.style.visibility = "hidden";
  editor.hidden = false;
  invitation.hidden = true;
  await refresh();
}

function objectAt(point, instance) {
  return { point, mask: decodeMask(instance.segmentation), isKept: true, isFound: true };
}

// COCO's compressed run lengths, as a byte for each pixel, row by row.
function decodeMask({ size: [height, width], counts }) {
  const runs = [];
  let [value, shift] = [0, 0];
  for (const character of counts) {
    // Each character has five bits of a number, and a sixth that says whether more follow.
    const bits = character.charCodeAt(0) - 48;
    value |= (bits & 31) << shift;
    shift += 5;
    if (bits & 32) continue;
    if (bits & 16) value |= -1 << shift;
    runs.push(runs.length > 2 ? value + runs.at(-2) : value);
    [value, shift] = [0, 0];
  }
  const mask = new Uint8Array(width * height);
  let position = 0;
  for (const [index, run] of runs.entries()) {
    for (const end = position + run; position < end; position++) {
      mask[(position % height) * width + Math.floor(position / height)] = index % 2;
    }
  }
  return mask;
}

function covers(object, [x, y]) {
  return object.mask[Math.floor(y) * canvas.width + Math.floor(x)] === 1;
}

async function clickAt(point) {
  const known = photo.objects.findLast((object) => covers(object, point));
  if (known) return toggle(known);
  if (!photo.preview.can_add) return say("This model outlines no other objects.");
  const answer = await post("instances", photo.sealed, [["point", point]], opening.signal);
  const [instance] = (await answer.json()).instances;
  if (!instance) return say("There is no object at that spot.");
  // The new object may take in some that were known.
  const added = { ...objectAt(point, instance), isFound: false };
  photo.objects = [...photo.objects.filter((object) => !covers(added, object.point)), added];
  await refresh();
}

function toggle(object) {
  object.isKept = !object.isKept;
  return refresh();
}

// The query for the cut-out of a picture of this size: the preview, or the photo itself.
function query({ width, height }) {
  const { background, colour, crop, format } = Object.fromEntries(new FormData(options));
  const pairs = [["format", format]];
  if (background) pairs.push(["background", background === "colour" ? colour : background]);
  if (crop) pairs.push(["crop", ""]);
  if (photo.objects.every((object) => object.isFound && object.isKept)) return pairs;
  for (const { point: [x, y] } of photo.objects.filter((object) => object.isKept)) {
    pairs.push(["point", [(x * width) / canvas.width, (y * height) / canvas.height]]);
  }
  return pairs;
}

async function refresh() {
  rendering.abort();
  rendering = new AbortController();
  const kept = photo.objects.filter((object) => object.isKept);
  drawPhoto(kept);
  drawTags();
  const { can_choose: canChoose, can_add: canAdd, instances } = photo.preview;
  const isEmpty = (canChoose ? kept : instances).length === 0;
  download.disabled = isEmpty;
  if (photo.objects.length) {
    say(`${kept.length} of ${photo.objects.length} kept. Click an object to keep or drop it.`);
  } else if (isEmpty) {
    say(`Nothing stands out in this photo.${canAdd ? " Click what you want to keep." : ""}`);
  } else {
    say("This model does not tell objects apart.");
  }
  if (!isEmpty) {
    const answer = await post("cutout", photo.sealed, query(canvas), rendering.signal);
    const picture = await answer.blob();
    URL.revokeObjectURL(result.src);
    result.src = URL.createObjectURL(picture);
  }
  result.style.visibility = isEmpty ? "hidden" : "visible";
}

// What is not kept is dimmed, and each kept object is outlined in its colour.
function drawPhoto(kept) {
  const { width, height } = canvas;
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.clearRect(0, 0, width, height);
  context.drawImage(photo.image, 0, 0);
  if (!photo.preview.can_choose) return;
  const picture = context.getImageData(0, 0, width, height);
  const reach = Math.ceil(Math.max(width, height) / 300);
  const steps = [reach, -reach, reach * width, -reach * width];
  for (let pixel = 0; pixel < width * height; pixel++) {
    const owner = kept.find((object) => object.mask[pixel]);
    if (!owner) {
      for (let at = 4 * pixel; at < 4 * pixel + 3; at++) picture.data[at] *= DROPPED_BRIGHTNESS;
    } else if (steps.some((step) => owner.mask[pixel + step] === 0)) {
      picture.data.set(colourOf(owner), 4 * pixel);
    }
  }
  context.putImageData(picture, 0, 0);
}

function colourOf(object) {
  const { colours } = photo.preview;
  return colours[photo.objects.indexOf(object) % colours.length];
}

// Each object's number is a button, for the keyboard and for objects too small to hit.
function drawTags() {
  while (tags.children.length > photo.objects.length) tags.lastChild.remove();
  for (const [index, object] of photo.objects.entries()) {
    // A button that is there already stays, so that it keeps the focus.
    const tag = tags.children[index] ?? tags.appendChild(document.createElement("button"));
    tag.textContent = index + 1;
    tag.ariaLabel = `Keep object ${index + 1}`;
    tag.ariaPressed = object.isKept;
    tag.style.left = `${(100 * object.point[0]) / canvas.width}%`;
    tag.style.top = `${(100 * object.point[1]) / canvas.height}%`;
    tag.style.setProperty("--colour", `rgb(${colourOf(object)})`);
    tag.onclick = () => toggle(object);
  }
}

async function save() {
  const { file, preview } = photo;
  const name = `${file.name.replace(/\.[^.]*$/, "")}-cutout.${options.elements.format.value}`;
  say("Cutting it out at full size…");
  const picture = await (await post("cutout", file, query(preview))).blob();
  const link = document.createElement("a");
  URL.revokeObjectURL(lastDownload);
  link.href = lastDownload = URL.createObjectURL(picture);
  link.download = name;
  link.click();
  say(`Downloaded ${name}.`);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError") say(event.reason.message, true);
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  open(event.dataTransfer.files[0]);
});
addEventListener("paste", (event) => open(event.clipboardData.files[0]));
fileInput.addEventListener("change", () => {
  open(fileInput.files[0]);
  fileInput.value = ""; // so that the same file can be chosen again
});
canvas.addEventListener("click", ({ offsetX, offsetY }) => {
  const along = (offset, shown, size) => Math.min(Math.max((offset * size) / shown, 0), size - 1);
  const { width, height, clientWidth, clientHeight } = canvas;
  clickAt([along(offsetX, clientWidth, width), along(offsetY, clientHeight, height)]);
});
options.addEventListener("change", ({ target }) => {
  if (target.name === "colour") options.elements.background.value = "colour";
  refresh();
});
options.addEventListener("submit", (event) => {
  event.preventDefault();
  save();
});
