// The keyboard, and the sheet that lists it.
import { useKeys } from "../hooks.js";
import { html } from "../preact.js";
import { go, state } from "../state.js";
import { t } from "../text.js";
import { Dialog } from "../widgets.js";
import { FITTED, zoomed } from "./stage.js";

const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

/** `flow` has the screen's own actions: `accept`, `move(by)`, `chooseClass(name)`, `help`, and any further `keys`. */
export function useEditingKeys(editing, flow) {
  const zoom = (factor) => () => editing.set({ view: zoomed(editing.view, factor, editing.photo) });
  const arrow = ([x, y]) => (event) => {
    const length = event.shiftKey ? 10 : 1;
    if (editing.object?.box) editing.nudge([x * length, y * length], event.altKey);
    else flow.move(x + y);
  };
  const digits = state.set.classes.slice(0, 10).map(({ name }, place) => [(place + 1) % 10, () => flow.chooseClass(name)]);
  const remove = (event) => (event.shiftKey ? editing.commit([], -1) : editing.remove());
  const hasShapes = state.set.kind !== "class";
  useKeys({
    ...Object.fromEntries([...digits, ...Object.entries(ARROWS).map(([key, step]) => [key, arrow(step)])]),
    enter: (event) => event.repeat || (editing.sketch ? editing.closeOutline() : flow.accept()),
    escape: () => editing.cancel(),
    a: () => flow.move(-1),
    d: () => flow.move(1),
    g: () => go("photos"),
    c: () => document.querySelector("#find-class").focus(),
    "mod+z": (event) => editing.step(event.shiftKey ? "redo" : "undo"),
    "mod+y": () => editing.step("redo"),
    "+": zoom(1.5),
    "=": zoom(1.5),
    "-": zoom(1 / 1.5),
    f: () => editing.set({ view: FITTED }),
    "?": flow.help,
    ...(hasShapes && {
      b: () => editing.chooseTool("box"),
      w: () => editing.chooseTool("wand"),
      p: () => editing.chooseTool("mask"),
      n: () => editing.addInView(),
      o: () => editing.outlineBoxes(),
      e: () => editing.select(((editing.selected + 2) % (editing.objects.length + 1)) - 1),
      h: () => editing.set({ isHidden: !editing.isHidden }),
      x: () => editing.place(null),
      "[": () => editing.turn(-1),
      "]": () => editing.turn(1),
      delete: remove,
      backspace: remove,
    }),
    ...flow.keys,
  });
}

export function KeysDialog({ onClose }) {
  const rows = [
    ["Enter", t("Accept the photo, and go to the next")],
    ["A  D", t("The photo before, and the next")],
    ["1 … 0", t("Choose a class, also for the selected object")],
    ["C", t("Find or add a class")],
    ["B  W  P", t("Box, click to outline, polygon")],
    ["E", t("Select the next object")],
    ["N", t("Add an object in the middle")],
    ["← ↑ → ↓", t("Move it; Alt resizes, and Shift goes faster")],
    ["[  ]", t("Turn a rotated box")],
    ["Delete", t("Delete it, or what you point at; with Shift, all")],
    ["Esc", t("Deselect it, or stop drawing")],
    [",  .", t("One draft fewer, or one more")],
    ["O", t("Outline every box")],
    ["X", t("Skip a keypoint")],
    ["M", t("In a review, take the model's answer")],
    ["Ctrl+Z  Ctrl+Y", t("Undo and redo")],
    ["+  −  F", t("Zoom, as the wheel does, and fit")],
    ["Space", t("Hold it and drag to pan")],
    ["H", t("Hide the labels")],
    ["G", t("Back to the grid")],
  ];
  return html`<${Dialog} title=${t("Keys")} isWide onClose=${onClose}>
    <dl class="keys">${rows.map(([keys, use]) => html`<dt>${keys.split("  ").map((key) => html`<kbd>${key}</kbd>`)}</dt><dd>${use}</dd>`)}</dl>
  <//>`;
}
