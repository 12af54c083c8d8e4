// One sitting at one photo: what is selected, what is half drawn, and the actions of the keys and buttons.
import { post } from "../api.js";
import { changeSet, recall, remember, state, toast, told, update } from "../state.js";
import { t } from "../text.js";
import { boxAround, cornersOf, isSound, overlap, shifted, stretched, turned, withArea, withKeypoint } from "./geometry.js";
import { FITTED } from "./stage.js";

export const TOOLS = { box: ["box", "wand"], mask: ["wand", "mask"], rotated: ["rotated"], keypoints: ["box"], class: [] };

/** COCO and YOLO hold a rotated box as a polygon. */
const asRotated = (object) => (object.polygons?.length === 1 && object.polygons[0].length === 4 && !object.mask ? withArea(object, { corners: object.polygons[0] }) : object);

export class Editing {
  selected = -1;
  hovered = -1; // the row under the pointer
  preview = null; // the selected object as it is being dragged
  sketch = null; // the points of a shape that is being drawn
  placing = null; // the keypoint that the next click places
  waiting = []; // the points at which outlines have been asked for
  isHidden = false;
  view = FITTED;
  drafts = []; // what a model would label
  draftCount = null; // how many of its guesses are shown on this photo, if not those above the least score
  hasGuesses = false;
  awaitsDrafts = false;
  hasTakenDrafts = false;

  constructor(photoDocument) {
    this.document = photoDocument;
  }

  get photo() {
    return this.document.saved;
  }

  get objects() {
    const objects = this.document.isBlank ? this.drafts : this.document.objects;
    return state.set.kind === "rotated" ? objects.map(asRotated) : objects;
  }

  get object() {
    return this.objects[this.selected];
  }

  /** What a model sees and the labels lack. Drafts that were deleted do not come back as these. */
  get ghosts() {
    const isLabelled = (draft) => this.objects.some((each) => overlap(each.box, draft.box) > 0.5);
    return this.document.isBlank || this.hasTakenDrafts ? [] : this.drafts.filter((draft) => draft.box && !isLabelled(draft));
  }

  get tool() {
    const tools = TOOLS[state.set.kind], chosen = recall(`tool of ${state.set.kind}`);
    return tools.includes(chosen) ? chosen : tools[0];
  }

  /** The class that the next object gets. */
  get label() {
    const names = state.set.classes.map((each) => each.name);
    return names.includes(recall("class")) ? recall("class") : (names[0] ?? "object");
  }

  set(changes) {
    Object.assign(this, changes);
    update();
  }

  chooseTool(tool) {
    if (!TOOLS[state.set.kind].includes(tool)) return;
    this.sketch = this.placing = null;
    remember(`tool of ${state.set.kind}`, tool);
  }

  select(row) {
    this.set({ selected: row, placing: null });
  }

  commit(objects, selected = this.selected) {
    this.hasTakenDrafts ||= this.document.isBlank && this.drafts.length > 0;
    Object.assign(this, { selected, preview: null, sketch: null });
    this.document.edit(objects);
  }

  add(fields) {
    const object = { label: this.label, ...fields };
    if (!isSound(object, this.photo)) return this.set({ sketch: null });
    this.placing = state.set.kind === "keypoints" && !object.keypoints ? state.set.keypoints[0] : null;
    this.commit([...this.objects, object], this.objects.length);
  }

  /** Replaces the selected object by what `change` makes of it. */
  change(change) {
    const object = this.object && change(this.object);
    if (object && isSound(object, this.photo)) this.commit(this.objects.with(this.selected, object));
    else this.set({ preview: null });
  }

  remove(row = this.object ? this.selected : this.hovered) {
    if (this.sketch) return this.set({ sketch: this.sketch.length > 1 ? this.sketch.slice(0, -1) : null });
    this.placing = null;
    if (this.objects[row]) this.commit(this.objects.toSpliced(row, 1), -1);
  }

  cancel() {
    this.set(this.sketch || this.placing ? { sketch: null, placing: null } : { selected: -1 });
  }

  step(direction) {
    Object.assign(this, { selected: -1, sketch: null, placing: null });
    this.document[direction]();
    update();
  }

  async chooseClass(name) {
    if (!state.set.classes.some((each) => each.name === name)) await changeSet("classes/add", { name });
    remember("class", name);
    if (state.set.kind === "class") this.commit([{ label: name }]);
    else if (this.object && this.object.label !== name) this.change((object) => ({ ...object, label: name }));
  }

  nudge(step, resizes) {
    this.change((object) => (resizes ? stretched(object, [1, 1], step, this.photo) : shifted(object, step, this.photo)));
  }

  turn(degrees) {
    if (state.set.kind === "rotated") this.change((object) => turned(object, (degrees * Math.PI) / 180));
  }

  /** A shape in the middle of the view, for the arrow keys to put in place. */
  addInView() {
    const { width, height } = this.photo, [x, y] = this.view.centre ?? [width / 2, height / 2];
    const reach = Math.min(width, height) / this.view.zoom / 8, box = [x - reach, y - reach, x + reach, y + reach];
    const areas = { mask: { polygons: [cornersOf(box)] }, rotated: { corners: cornersOf(box) } };
    if (state.set.kind !== "class") this.add({ box, ...areas[state.set.kind] });
  }

  closeOutline() {
    if (this.sketch.length > 2) this.add({ polygons: [this.sketch], box: boxAround(this.sketch) });
  }

  /** Places the keypoint whose turn it is, or without a point passes it over. */
  place(point) {
    const names = state.set.keypoints, name = this.placing;
    if (!name || !this.object) return;
    this.placing = names.slice(names.indexOf(name) + 1).find((each) => !Object.hasOwn(this.object.keypoints ?? {}, each));
    if (point) this.change((object) => withKeypoint(object, name, point));
    update();
  }

  /** Asks for the outline of a box and clicks. It replaces `old`, or else is a new object. */
  async outline(prompt, old) {
    const { label } = this, mark = prompt.clicks.at(-1) ?? prompt.box;
    const [found] = (await this.#outlines({ boxes: prompt.box && [prompt.box], clicks: prompt.clicks }, [mark])) ?? [];
    if (!found) return;
    if (!found.polygons) return toast(t("No object was found there."));
    const area = state.set.kind === "mask" ? { box: found.box, polygons: found.polygons } : { box: found.box };
    const row = this.objects.indexOf(old);
    if (row >= 0) this.commit(this.objects.with(row, { ...withArea(old, area), prompt }));
    else if (!old) this.add({ label, ...area, prompt });
  }

  /** Gives an outline to each object that has only a box. */
  async outlineBoxes() {
    const bare = this.objects.filter((each) => !each.polygons && !each.crowd);
    if (state.set.kind !== "mask" || !bare.length) return;
    const boxes = bare.map((each) => each.box), found = await this.#outlines({ boxes }, boxes);
    const outlined = (each) => found[bare.indexOf(each)]?.polygons ? withArea(each, found[bare.indexOf(each)]) : each;
    if (found) this.commit(this.objects.map(outlined));
  }

  async #outlines(body, marks) {
    this.set({ sketch: null, waiting: [...this.waiting, ...marks] });
    const found = await told(post(`photos/${this.photo.id}/outline`, body));
    this.set({ waiting: this.waiting.filter((mark) => !marks.includes(mark)) });
    return found;
  }
}
