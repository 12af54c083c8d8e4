// What the screens share. Each update draws the page again.
import { get, post } from "./api.js";

export const NO_FILTER = { show: "all", label: "", split: "", search: "" };

export const state = {
  set: null, // as the server describes it
  filter: NO_FILTER,
  queue: null, // the ids that the Label screen goes through
  toast: null,
  edition: 0, // rises when any photo's labels may have changed
};

let redraw = () => {}, isDue = false;
export const onUpdate = (listener) => (redraw = listener);

export function update(changes = {}) {
  Object.assign(state, changes);
  if (!isDue) queueMicrotask(() => ((isDue = false), redraw()));
  isDue = true;
}

export function toast(message, isError = false) {
  const own = { message, isError };
  update({ toast: own });
  setTimeout(() => state.toast === own && update({ toast: null }), isError ? 12000 : 4000);
}

/** Shows why a promise failed, and then gives undefined. */
export const told = (promise) => promise.catch((error) => void (error.name !== "AbortError" && toast(error.message, true)));

export const loadSet = () => told(get("set").then((set) => update({ set })));

/** Sends a change to the whole set. It tells whether that went well. */
export async function changeSet(path, body) {
  const set = await told(post(path, body));
  if (set) update({ set, edition: state.edition + 1 });
  return Boolean(set);
}

const LARGE = 5000; // photos
const REST = 10; // times as long as a large set's last reading took
let reading = Promise.resolve(), isQueued = false, restsUntil = 0;

/** Has the server read the set's files again, one reading at a time. A large set rests between them, unless one `isNeeded`. */
export function refresh(isNeeded = false) {
  if (isQueued && !isNeeded) return;
  isQueued = true;
  reading = reading.then(async () => {
    isQueued = false;
    const start = performance.now();
    if (start < restsUntil && !isNeeded) return;
    await changeSet("refresh");
    const length = performance.now() - start;
    restsUntil = state.set.counts.all > LARGE ? start + length * (1 + REST) : 0;
  });
}

/** A choice that the browser keeps for this set. */
export const recall = (key, otherwise) => JSON.parse(localStorage.getItem(`${state.set.folder}:${key}`)) ?? otherwise;

export function remember(key, value) {
  localStorage.setItem(`${state.set.folder}:${key}`, JSON.stringify(value));
  update();
}

export const route = () => location.hash.slice(1).split("/").map(decodeURIComponent);

export function go(...parts) {
  const hash = `#${parts.map(encodeURIComponent).join("/")}`;
  history[parts[0] === route()[0] ? "replaceState" : "pushState"](null, "", hash); // Back leaves the screen
  update();
}

const COLOURS = ["#f0506e", "#2f9bff", "#23c483", "#ffb020", "#b47cff", "#19c6d6", "#ff7a3d", "#f472d0", "#a3d134", "#8c9bff"];

export function colourOf(name) {
  const place = state.set.classes.findIndex((each) => each.name === name);
  return place < 0 ? "#9aa1b1" : COLOURS[place % COLOURS.length];
}
