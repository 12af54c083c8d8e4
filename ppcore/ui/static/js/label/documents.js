// The labels of each opened photo: what is shown, what can be undone, and getting it saved.
import { get, imageUrl, post, put } from "../api.js";
import { loadSet, refresh, state, toast, update } from "../state.js";

const RETRY = 3000; // milliseconds
const documents = new Map();

class PhotoDocument {
  past = [];
  future = [];
  isDirty = false; // until the server has answered that it has all of it
  fault = null; // why the last save failed
  conflict = null; // the labels that somebody else has saved since
  attempt = null; // the latest save, which never rejects
  #isSending = false;

  constructor(saved) {
    this.id = saved.id;
    this.#adopt(saved);
  }

  get objects() {
    return this.shown.objects;
  }

  get isBlank() {
    return !this.shown.isEdited && this.saved.status === "unlabelled";
  }

  edit(objects) {
    this.#step(this.past, { objects, isEdited: true });
    this.future = [];
  }

  accept(objects) {
    if (!this.shown.isEdited) this.edit(objects);
  }

  /** Back to the photo's own label file, or to no labels. */
  revert() {
    this.#step(this.past, { objects: [], isEdited: false });
    this.future = [];
  }

  undo() {
    if (this.past.length) this.#step(this.future, this.past.pop());
  }

  redo() {
    if (this.future.length) this.#step(this.past, this.future.pop());
  }

  /** Takes in what the server has, unless there is work of ours that it lacks. */
  async reload() {
    const before = this.saved, saved = await get(`photos/${this.id}`);
    if (this.isDirty || this.saved !== before) return;
    if (saved.version !== before.version || saved.status !== before.status) {
      this.#adopt(saved);
      [this.past, this.future] = [[], []];
    }
    this.saved = saved;
    update();
  }

  /** Ends the conflict. What is given up can be had again by undo, or from the history. */
  async settle(keepsOurs) {
    let other = this.conflict;
    try {
      if (other.status === "conflict") {
        other = await post(`photos/${this.id}/settle`, { keep: keepsOurs ? "edit" : "file", version: other.version });
      }
    } catch (error) {
      if (error.status === 409) this.conflict = await get(`photos/${this.id}`);
      throw error;
    }
    [this.saved, this.conflict] = [other, null];
    if (keepsOurs && this.isDirty) return this.#send();
    if (!keepsOurs) this.past.push(this.shown);
    this.#adopt(other);
    update();
  }

  #adopt(saved) {
    this.saved = saved;
    this.shown = { objects: saved.objects, isEdited: ["reviewed", "conflict"].includes(saved.status) };
    this.conflict = saved.status === "conflict" ? saved : null;
    [this.isDirty, this.fault] = [false, null];
  }

  #step(stack, next) {
    stack.push(this.shown);
    [this.shown, this.isDirty] = [next, true];
    this.#send();
  }

  /** One request at a time, each with the version that the one before gave. */
  async #send() {
    update();
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.isDirty && !this.conflict) {
      await (this.attempt = this.#save(this.shown).catch((error) => this.#fail(error)));
      update();
      if (this.fault) await new Promise((resolve) => setTimeout(resolve, RETRY));
    }
    this.#isSending = false;
  }

  async #save(sent) {
    const path = `photos/${this.id}`, { version } = this.saved;
    this.saved = await (sent.isEdited ? put(path, { objects: sent.objects, version }) : post(`${path}/revert`, { version }));
    [this.isDirty, this.fault] = [this.shown !== sent, null];
    if (!this.isDirty && !sent.isEdited) this.#adopt(this.saved);
  }

  async #fail(error) {
    if (error.status === 409) this.conflict = await get(`photos/${this.id}`).catch(() => null);
    if (this.conflict) return;
    if (this.fault !== error.message) toast(error.message, true);
    this.fault = error.message;
  }
}

export const documentOf = (id) => documents.get(id);
export const unsaved = () => [...documents.values()].filter((each) => each.isDirty);

/** Has the server read the set again, once it has all that is being saved. */
export async function refreshWhenSaved(isNeeded) {
  const sending = () => unsaved().filter((each) => !each.fault && !each.conflict);
  while (sending().length) await Promise.all(sending().map((each) => each.attempt));
  await loadSet(); // its counts need no reading
  update({ edition: state.edition + 1 });
  refresh(isNeeded);
}

export function forgetDocuments() {
  for (const [id, each] of documents) if (!each.isDirty) documents.delete(id);
}

/** Reads a photo's labels, and has the browser decode its picture. */
export async function openDocument(id) {
  if (documents.has(id)) {
    await documents.get(id).reload();
  } else {
    const saved = await get(`photos/${id}`);
    if (!documents.has(id)) documents.set(id, new PhotoDocument(saved));
    update();
  }
  await Object.assign(new Image(), { src: imageUrl(documents.get(id).saved) }).decode().catch(() => {});
}
