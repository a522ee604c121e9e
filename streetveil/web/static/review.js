"use strict";
// Names and messages reach the page through textContent only.
const $ = (selector) => document.querySelector(selector);
const canvas = $("canvas");
const token = new URLSearchParams(location.search).get("token");
const KINDS = ["face", "plate", "head", "person", "vehicle"];
const HANDLE_PX = 9;
const LEAST_BOX_PX = 3;
// Decisions are ignored this long after the previous one, and after a file appears.
const DECISION_DEBOUNCE_MS = 700;
const MIN_DISPLAY_MS = 300;
const DRAFT_RETRY_MS = 2000;

let queue, place, item, page, overview, selected, hint, drag, detailTimer, enableTimer, onConfirm;
let detailTiles = [];
let view = { scale: 1, x: 0, y: 0 };
let hidden = false;
let canDecide = false;
let lastDecisionTime = -Infinity;
let turn = 0;
let draftWrites = Promise.resolve();
const overviewsByKey = new Map();
const pendingDecisionsByIndex = new Map();
/** By digest: the item's `index`, and this tab's `edits` with whether the server has them (`isStored`). */
const drafts = new Map();

async function call(path, body, method = body ? "POST" : "GET") {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(`/api/${path}`, { headers, method, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  if (response.ok) return response;
  const { detail, is_saved: isSaved } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `the server answered ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status, isSaved });
}

const json = async (path, body) => (await call(path, body)).json();

async function picture(at, number, box = []) {
  const query = box.map((side) => `&box=${side}`).join("");
  return createImageBitmap(await (await call(`items/${at}/picture?page=${number}${query}`)).blob());
}

/** Only pixels are cached, since another tab may change the decision. */
async function loadItem(index) {
  const details = await json(`items/${index}`);
  const firstPage = (details.hints[0] ?? details.regions[0])?.page ?? 0;
  const key = `${index} ${firstPage}`;
  if (!overviewsByKey.has(key)) {
    overviewsByKey.set(key, picture(index, firstPage));
    overviewsByKey.get(key).catch(() => overviewsByKey.delete(key));
  }
  const bitmap = overviewsByKey.get(key);
  if (overviewsByKey.size > 6) overviewsByKey.delete(overviewsByKey.keys().next().value);
  return { details, firstPage, bitmap: await bitmap };
}

async function undecidedAfter(at) {
  // An answer may be older than a decision that was saved while it travelled.
  const pending = new Set(pendingDecisionsByIndex.keys());
  for (let tries = 0; tries <= pending.size; tries++) {
    at = (await json(`queue?after=${at}`)).next;
    for (const index of pendingDecisionsByIndex.keys()) pending.add(index);
    if (at === null || !pending.has(at)) return at;
  }
  return null;
}

// Drafts.

const getRegionKey = ({ box, kind, page }) => JSON.stringify([box, kind, page]);
const listDraftIndices = () => [...drafts.values()].map(({ index }) => index).filter((index) => !pendingDecisionsByIndex.has(index));
const hasUnstoredDrafts = () => [...drafts.values()].some(({ isStored }) => !isStored);

/** Runs `write` after the earlier writes, so that a draft never arrives after the decision that replaces it. */
function enqueueDraftWrite(write) {
  draftWrites = draftWrites.then(write).catch(() => {});
}

function recordDraft() {
  const { digest, version, regions } = item;
  const edits = { digest, version, added: regions.filter(({ added }) => added), dropped: regions.filter(({ dropped }) => dropped) };
  drafts.set(digest, { index: place, edits: structuredClone(edits), isStored: false });
  hidden = false;
  enqueueDraftWrite(storeDrafts);
}

async function storeDrafts() {
  for (const draft of [...drafts.values()].filter(({ isStored, index }) => !isStored && !pendingDecisionsByIndex.has(index))) {
    draft.isStored = await call(`items/${draft.index}/draft`, draft.edits, "PUT").then(() => true, () => false);
    draft.hasFailed = !draft.isStored;
  }
  updateStatus();
}

/** Applies a draft to `details`. If the decision has changed since, only its added regions are applied. */
function applyDraft(details, index) {
  const edits = drafts.get(details.digest)?.edits ?? details.draft;
  if (!edits) return void drafts.delete(details.digest);
  if (!drafts.has(details.digest)) drafts.set(details.digest, { index, isStored: true });
  if (edits.version === details.version) {
    const droppedKeys = new Set(edits.dropped.map(getRegionKey));
    details.regions = details.regions.filter(({ added }) => !added);
    for (const region of details.regions) region.dropped = droppedKeys.has(getRegionKey(region));
  }
  const getAddedKey = (region) => `${getRegionKey(region)} ${region.frames}`;
  const existingKeys = new Set(details.regions.filter(({ added }) => added).map(getAddedKey));
  for (const region of structuredClone(edits.added)) {
    if (!existingKeys.has(getAddedKey(region))) details.regions.push({ ...region, added: true });
  }
}

function discardDraft() {
  const index = place;
  drafts.delete(item.digest);
  blank("");
  enqueueDraftWrite(() => call(`items/${index}/draft`, undefined, "DELETE"));
  draftWrites.then(() => show(index));
}

// Navigation and decisions.

const isShownUnredacted = () => item.decision?.verdict === "release" && !drafts.has(item.digest);

function updateStatus() {
  const draftCount = listDraftIndices().length;
  const hasDraft = Boolean(item && drafts.has(item.digest));
  Object.assign($("#drafts"), { hidden: draftCount <= Number(hasDraft), textContent: `Files with unapplied changes: ${draftCount}` });
  $("#discard").hidden = !hasDraft;
  for (const button of document.querySelectorAll("[data-verdict]")) button.setAttribute("aria-disabled", !canDecide);
  const notices = [
    [...drafts.values()].some(({ hasFailed }) => hasFailed) && "The server cannot store your latest changes. Retrying; keep this tab open.",
    hasDraft && "These changes are not applied until you press Redact.",
    item && isShownUnredacted() && "Released unredacted. Redact destroys its regions again.",
    item && hidden && "Regions are hidden. Press H to show them.",
  ];
  const text = notices.filter(Boolean).join(" ");
  if ($("#notice").textContent !== text) $("#notice").textContent = text;
}

function complain(text, index) {
  const line = Object.assign(document.createElement("li"), { textContent: text, onclick: () => line.remove() });
  line.dataset.index = index;
  $("#problems").append(line);
}

function blank(message) {
  if (drag) finishDrag();
  item = overview = selected = drag = undefined;
  detailTiles = [];
  hidden = canDecide = false;
  clearTimeout(enableTimer);
  $("dialog").close();
  for (const id of ["#name", "#reason", "#decided"]) $(id).textContent = "";
  $("#message").textContent = message;
  $("#pages").hidden = true;
  delete document.body.dataset.shown;
  draw();
}

/** Shows the file at `index`. For null, shows a file with a draft, or else the final message. */
async function show(index) {
  const own = ++turn;
  index ??= listDraftIndices()[0];
  if (index === undefined) return blank(pendingDecisionsByIndex.size ? "Saving…" : "All files are decided.");
  place = index;
  blank(pendingDecisionsByIndex.has(index) ? "Saving this file…" : "");
  $("#count").textContent = `${index + 1} of ${queue.count}`;
  try {
    await pendingDecisionsByIndex.get(index);
    const { details, firstPage, bitmap } = await loadItem(index);
    if (own !== turn) return;
    applyDraft(details, index);
    [item, page, overview, hint] = [details, firstPage, bitmap, -1];
  } catch (error) {
    return own === turn && blank(`File ${index + 1} can't be shown: ${error.message}`);
  }
  const { decision } = item;
  $("#message").textContent = "";
  $("#name").textContent = item.name;
  $("#reason").textContent = item.reason;
  $("#decided").textContent = decision ? `${decision.verdict}, by ${decision.reviewer}` : "";
  Object.assign($("#pages"), { hidden: item.pages < 2, max: item.pages - 1, value: page });
  updateStatus();
  frame([0, 0, ...sizeOf()], 1);
  enableTimer = setTimeout(enableDecisions, Math.max(MIN_DISPLAY_MS, lastDecisionTime + DECISION_DEBOUNCE_MS - performance.now()));
  undecidedAfter(index).then((next) => next !== null && loadItem(next)).catch(() => {});
}

function enableDecisions() {
  canDecide = true;
  document.body.dataset.shown = place;
  updateStatus();
}

async function showNextUndecided(index) {
  const own = ++turn;
  try {
    const next = await undecidedAfter(index);
    if (own === turn) await show(next);
  } catch (error) {
    if (own === turn) blank(error.message);
  }
}

async function turnTo(number) {
  number = Math.min(Math.max(number, 0), item.pages - 1);
  if (number === page) return;
  const own = ++turn;
  $("#pages").value = number;
  const bitmap = await picture(place, number).catch((error) => complain(error.message));
  if (own !== turn || !bitmap) return;
  [page, overview, detailTiles] = [number, bitmap, []];
  moved();
}

/** Asks for confirmation before a file is published unredacted, or after it was removed. */
function requestDecision(verdict) {
  if (!canDecide) return;
  finishDrag();
  const wasRemoved = item.decision?.verdict === "remove" && verdict !== "remove";
  if (verdict !== "release" && !wasRemoved) return void submitDecision(verdict);
  const history = wasRemoved ? `${item.decision.reviewer} removed this file. ` : "";
  $("#question").textContent = `${history}Publish ${item.name} ${verdict === "release" ? "unredacted" : "with its regions destroyed"}?`;
  onConfirm = () => submitDecision(verdict);
  $("dialog").showModal();
  $("#cancel").focus();
}

async function submitDecision(verdict) {
  const [index, { digest, version, name, regions }] = [place, item];
  const standing = regions.filter(({ dropped }) => !dropped);
  const body = { verdict, digest, version, kept: standing.filter(({ added }) => !added), added: standing.filter(({ added }) => added) };
  lastDecisionTime = performance.now();
  for (const line of document.querySelectorAll(`#problems [data-index="${index}"]`)) line.remove();
  const saving = draftWrites.then(() => json(`items/${index}/decision`, body)).catch((error) => ({ error })).then(({ outcome, error }) => {
    pendingDecisionsByIndex.delete(index);
    if (!error || error.isSaved) drafts.delete(digest);
    if (error) complain(`File ${index + 1}, ${name}: ${error.message}`, index);
    else $("#saved").textContent = `${name}: ${outcome}`;
    updateStatus();
    return error;
  });
  pendingDecisionsByIndex.set(index, saving);
  blank("");
  const advancing = showNextUndecided(index);
  const error = await saving;
  if (error && !error.isSaved) return show(index);
  await advancing;
  if (!pendingDecisionsByIndex.size && $("#message").textContent === "Saving…") showNextUndecided(index);
}

// Drawing.

const sizeOf = () => item.sizes[Math.min(page, item.sizes.length - 1)];
const toPicture = (x, y) => [(x - view.x) / view.scale, (y - view.y) / view.scale];
const toScreen = (box) => box.map((side, index) => side * view.scale + (index % 2 ? view.y : view.x));
const isHere = (one) => (item.is_video && (one.added || one.fixed) ? one.frames[0] <= page && page <= one.frames[1] : one.page === page);

const wrapsHorizontally = () => item.wraps_horizontally[Math.min(page, item.sizes.length - 1)];
const shiftBox = (box, offset) => box.map((side, index) => side + (index % 2 ? 0 : offset));

/** Returns the x offsets at which `box` is drawn: in a panorama, each multiple of the width that brings it into view. */
function listCopyOffsets(box) {
  if (!wrapsHorizontally()) return [0];
  const [width] = sizeOf();
  const first = Math.floor((toPicture(0, 0)[0] - box[2]) / width) + 1;
  const stop = Math.ceil((toPicture(canvas.clientWidth, 0)[0] - box[0]) / width);
  return Array.from({ length: Math.max(stop - first, 0) }, (_, index) => (first + index) * width);
}

/** Returns the one of those offsets that brings the centre of `box` nearest to the picture coordinate `x`. */
function getNearestOffset(box, x) {
  return wrapsHorizontally() ? Math.round((x - (box[0] + box[2]) / 2) / sizeOf()[0]) * sizeOf()[0] : 0;
}

function frame([left, top, right, bottom], share) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = Math.min((share * width) / (right - left), (share * height) / (bottom - top), 12);
  view = { scale, x: (width - scale * (left + right)) / 2, y: (height - scale * (top + bottom)) / 2 };
  moved();
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(view.scale * factor, 200 / Math.max(...sizeOf())), 40);
  view = { scale, x: x - ((x - view.x) * scale) / view.scale, y: y - ((y - view.y) * scale) / view.scale };
  moved();
}

function pan(right, down) {
  view = { ...view, x: view.x + right, y: view.y + down };
  moved();
}

/** Asks for the part in sight at its own resolution, once the view is at rest. */
function moved() {
  draw();
  clearTimeout(detailTimer);
  if (overview.width >= sizeOf()[0] || view.scale * devicePixelRatio * sizeOf()[0] <= overview.width) return;
  const own = turn;
  const corners = [...toPicture(0, 0), ...toPicture(canvas.clientWidth, canvas.clientHeight)];
  const boxes = listCopyOffsets([0, 0, ...sizeOf()]).map((offset) =>
    shiftBox(corners, -offset).map((side, index) => Math.min(Math.max(Math.round(side), 0), sizeOf()[index % 2])),
  );
  detailTimer = setTimeout(async () => {
    const tiles = await Promise.all(boxes.map(async (box) => ({ box, bitmap: await picture(place, page, box).catch(() => undefined) })));
    if (own !== turn || !tiles.some(({ bitmap }) => bitmap)) return;
    detailTiles = tiles.filter(({ bitmap }) => bitmap);
    document.body.dataset.detail = detailTiles[0].box;
    draw();
  }, 80);
}

function draw() {
  updateStatus();
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  if (!item) return;
  const pen = canvas.getContext("2d");
  const rectangle = (box) => (([left, top, right, bottom]) => [left, top, right - left, bottom - top])(toScreen(box));
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (const { bitmap, box } of [{ bitmap: overview, box: [0, 0, ...sizeOf()] }, ...detailTiles]) {
    for (const offset of listCopyOffsets(box)) pen.drawImage(bitmap, ...rectangle(shiftBox(box, offset)));
  }
  if (hidden) return;
  pen.font = "12px system-ui";
  const regions = item.regions.filter((region) => !isShownUnredacted() || region.fixed || region === selected);
  const copies = [...item.hints, ...regions].filter(isHere).flatMap((region) => listCopyOffsets(region.box).map((offset) => [region, offset]));
  for (const [one, offset] of copies) {
    const isHint = item.hints.includes(one);
    const colour = isHint ? "#ffb020" : one.dropped ? "#ff5c5c" : one.added ? "#4ade80" : "#4da3ff";
    const [x, y, width, height] = rectangle(shiftBox(one.box, offset));
    const isChosen = one === selected || one === item.hints[hint];
    pen.strokeStyle = colour;
    pen.lineWidth = isChosen ? 3 : 1.5;
    pen.setLineDash(isHint || one.dropped ? [5, 4] : []);
    pen.beginPath();
    if (!one.outline?.length) pen.rect(x, y, width, height);
    for (let index = 0; index < one.outline?.length; index += 2) pen.lineTo(...toScreen(shiftBox(one.outline.slice(index, index + 2), offset)));
    pen.closePath();
    pen.fillStyle = `${colour}${isHint || one.dropped || (isShownUnredacted() && !one.fixed) ? "00" : "50"}`;
    pen.fill();
    pen.stroke();
    if (!isChosen) continue;
    pen.fillStyle = colour;
    const frames = item.is_video && !isHint ? `, frames ${one.frames.join(" to ")}` : "";
    pen.fillText(`${isHint ? "doubt: " : ""}${one.kind || "fixed"}${one.dropped ? ", dropped" : ""}${frames}`, x, y - 7);
    for (const [across, down] of isHint ? [] : [[0, 0], [1, 0], [0, 1], [1, 1]]) pen.fillRect(x + across * width - 4, y + down * height - 4, 8, 8);
  }
}

// Editing.

function add(box, kind = item.usual_kind, frames = item.is_video ? [0, item.pages - 1] : [page, page]) {
  selected = { box, kind, page, frames, added: true };
  item.regions.push(selected);
}

/** A model's region is never changed: it is dropped, and the reviewer gets a copy. A track stays, since a copy would not move. */
function editable() {
  if (!selected || selected.fixed) return undefined;
  if (!selected.added) {
    selected.dropped = !item.is_video && item.can_drop_regions;
    add([...selected.box], selected.kind, [...selected.frames]);
  }
  return selected;
}

function addInSight() {
  const doubt = item.hints[hint];
  const [x, y] = toPicture(canvas.clientWidth / 2, canvas.clientHeight / 2);
  const reach = 40 / view.scale;
  if (doubt) add([...doubt.box], doubt.kind);
  else add([x - reach, y - reach, x + reach, y + reach]);
}

function drop() {
  if (!selected || selected.fixed) return;
  if (!selected.added && !selected.dropped && !item.can_drop_regions) {
    return complain("Regions cannot be dropped here: `release` detects people again in every frame or page.", place);
  }
  if (!selected.added) return void (selected.dropped = !selected.dropped);
  item.regions.splice(item.regions.indexOf(selected), 1);
  selected = undefined;
}

function nudge(right, down, resizes) {
  const region = editable();
  if (!region) return;
  const step = Math.max(1, 6 / view.scale);
  const sign = resizes ? -1 : 1;
  const box = region.box.map((side, index) => side + step * (index % 2 ? down : right) * (index < 2 ? sign : 1));
  if (box[2] - box[0] >= LEAST_BOX_PX && box[3] - box[1] >= LEAST_BOX_PX) region.box = box;
}

async function visit(one) {
  if (!one) return;
  await turnTo(one.page);
  if (item) frame(one.box, 0.25);
}

function setFrame(end) {
  if (!item.is_video || !selected?.added) return;
  selected.frames[end] = page;
  selected.frames.sort((first, second) => first - second);
}

const KEYS = {
  Enter: () => requestDecision("redact"),
  R: () => requestDecision("release"),
  x: () => requestDecision("remove"),
  a: addInSight,
  d: () => visit(item.hints[(hint = (hint + 1) % (item.hints.length || 1))]),
  s: () => visit((selected = item.regions[(item.regions.indexOf(selected) + 1) % item.regions.length])),
  Delete: drop,
  Backspace: drop,
  c: () => editable() && (selected.kind = KINDS[(KINDS.indexOf(selected.kind) + 1) % KINDS.length]),
  h: () => (hidden = !hidden),
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  0: () => ((hint = -1), frame([0, 0, ...sizeOf()], 1)),
  i: () => pan(0, canvas.clientHeight / 3),
  k: () => pan(0, -canvas.clientHeight / 3),
  j: () => pan(canvas.clientWidth / 3, 0),
  l: () => pan(-canvas.clientWidth / 3, 0),
  ",": () => turnTo(page - 1),
  ".": () => turnTo(page + 1),
  "[": () => setFrame(0),
  "]": () => setFrame(1),
  Escape: () => (selected = undefined),
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Runs `action`, and records a draft if it changed the regions. */
function trackChanges(action) {
  const [editedItem, before] = [item, JSON.stringify(item.regions)];
  action();
  if (item === editedItem && JSON.stringify(item.regions) !== before) recordDraft();
}

addEventListener("keydown", (event) => {
  // A key that is held down must not decide files that nobody has seen, nor confirm a dialog.
  if (event.repeat && ["enter", " ", "r", "x", "y"].includes(event.key.toLowerCase())) return event.preventDefault();
  if ($("dialog").open) return void (event.key.toLowerCase() === "y" && $("#confirm").click());
  // Enter activates a focused button, and is the shortcut for Redact only elsewhere.
  if (event.key === "Enter" && event.target instanceof HTMLButtonElement) return;
  const arrow = ARROWS[event.key];
  // By the Shift key and not by the letter's case, which Caps Lock would turn into a release.
  const letter = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  const name = event.key.length === 1 ? letter : event.key;
  const isModified = event.ctrlKey || event.metaKey;
  if (arrow && !event.shiftKey && !isModified && !event.altKey) {
    if (arrow[0] && queue?.count) show(Math.min(Math.max((place ?? 0) + arrow[0], 0), queue.count - 1));
  } else if (arrow && item && !event.altKey) {
    trackChanges(() => nudge(...arrow, event.shiftKey));
  } else if (item && KEYS[name] && !isModified) {
    trackChanges(KEYS[name]);
  } else {
    return;
  }
  event.preventDefault();
  draw();
});

function cornerAt(x, y) {
  const sides = selected && isHere(selected) && !selected.fixed ? toScreen(selected.box) : [];
  const across = [0, 2].find((index) => Math.abs(sides[index] - x) < HANDLE_PX);
  const down = [1, 3].find((index) => Math.abs(sides[index] - y) < HANDLE_PX);
  return across === undefined || down === undefined ? undefined : [selected.box[2 - across], selected.box[4 - down]];
}

canvas.addEventListener("pointerdown", (event) => {
  if (!item) return;
  canvas.setPointerCapture(event.pointerId);
  // Moves the view by whole widths of a panorama, so that the copy of `selected` under the pointer has offset 0.
  if (selected) view.x += getNearestOffset(selected.box, toPicture(event.offsetX, 0)[0]) * view.scale;
  const opposite = cornerAt(event.offsetX, event.offsetY);
  drag = { pans: event.button > 0, resizes: Boolean(opposite), anchor: opposite ?? toPicture(event.offsetX, event.offsetY), from: [event.offsetX, event.offsetY] };
});

canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  if (drag.pans) return pan(event.movementX, event.movementY);
  if (!drag.region && Math.hypot(event.offsetX - drag.from[0], event.offsetY - drag.from[1]) < 4) return;
  if (!drag.region && !drag.resizes) add([...drag.anchor, ...drag.anchor]);
  drag.region ??= editable();
  if (!drag.region) return;
  const [[x, y], [otherX, otherY]] = [drag.anchor, toPicture(event.offsetX, event.offsetY)];
  const [left, top] = [Math.min(x, otherX), Math.min(y, otherY)];
  drag.region.box = [left, top, Math.max(x, otherX, left + LEAST_BOX_PX), Math.max(y, otherY, top + LEAST_BOX_PX)];
  hidden = false;
  draw();
});

canvas.addEventListener("pointerup", (event) => {
  if (drag && !drag.pans && !drag.region) {
    const [x, y] = toPicture(event.offsetX, event.offsetY);
    const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
    const isUnderPointer = ({ box }) => {
      const [left, top, right, bottom] = shiftBox(box, getNearestOffset(box, x));
      return left <= x && x <= right && top <= y && y <= bottom;
    };
    const under = item.regions.filter((region) => isHere(region) && isUnderPointer(region));
    selected = under.sort((first, second) => area(first) - area(second))[0];
  }
  finishDrag();
});
canvas.addEventListener("pointercancel", finishDrag);

/** Records the dragged region, or deletes it if it lies outside the picture, which the server would reject. */
function finishDrag() {
  if (drag?.region) {
    const [[left, top, right, bottom], [width, height]] = [drag.region.box, sizeOf()];
    if (bottom <= 0 || top >= height || (!wrapsHorizontally() && (right <= 0 || left >= width))) drop();
    recordDraft();
  }
  drag = undefined;
  draw();
}

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  if (item) zoom(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
});
canvas.addEventListener("contextmenu", (event) => event.preventDefault());
$("#pages").addEventListener("change", (event) => turnTo(Number(event.target.value)));

/** A button keeps the focus only if the keyboard activated it (`detail` 0). Further clicks of a double click are ignored. */
function handleClick(button, action) {
  button.addEventListener("click", ({ detail }) => {
    if (detail > 0) button.blur();
    if (detail < 2) action();
  });
}

for (const button of document.querySelectorAll("[data-verdict]")) handleClick(button, () => requestDecision(button.dataset.verdict));
handleClick($("#cancel"), () => $("dialog").close());
handleClick($("#confirm"), () => onConfirm());
handleClick($("#discard"), discardDraft);
handleClick($("#drafts"), () => show(listDraftIndices().find((index) => index !== place) ?? place));
addEventListener("resize", draw);
addEventListener("beforeunload", (event) => (pendingDecisionsByIndex.size || hasUnstoredDrafts()) && event.preventDefault());
setInterval(() => hasUnstoredDrafts() && enqueueDraftWrite(storeDrafts), DRAFT_RETRY_MS);

Promise.all([json("queue"), json("drafts")]).then(
  ([state, storedDrafts]) => {
    queue = state;
    for (const [index, digest] of storedDrafts) drafts.set(digest, { index, isStored: true });
    if (queue.count) show(listDraftIndices()[0] ?? queue.next);
    else blank("Nothing is queued for review.");
  },
  (error) => blank(error.message),
);
