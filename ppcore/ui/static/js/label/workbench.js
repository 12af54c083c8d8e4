// The editor that the Label and the Review screens share.
import { post } from "../api.js";
import { useAnswer, useKeys } from "../hooks.js";
import { html, useMemo, useState } from "../preact.js";
import { state } from "../state.js";
import { t } from "../text.js";
import { Empty, IconButton, Notice, Spinner } from "../widgets.js";
import { Canvas } from "./canvas.js";
import { ConflictDialog, HistoryDialog } from "./dialogs.js";
import { documentOf, openDocument } from "./documents.js";
import { Editing, TOOLS } from "./editing.js";
import { KeysDialog, useEditingKeys } from "./keys.js";
import { ClassPanel, KeypointPanel, ObjectPanel } from "./panels.js";
import { FITTED } from "./stage.js";

/** The sitting at a photo, once its labels are there. The `following` photos are made ready meanwhile. */
export function useEditing(id, following) {
  const { answer: fault } = useAnswer(async () => {
    const error = id && (await openDocument(id).catch((error) => error));
    following.slice(0, 2).forEach((each) => openDocument(each).catch(() => {}));
    return { id, error };
  }, [id, state.edition]);
  const opened = documentOf(id), editing = useMemo(() => opened && new Editing(opened), [opened]);
  useAnswer(() => editing?.tool === "wand" && post("prepare", { ids: [id, ...following] }), [id, editing?.tool]);
  return { editing, error: fault?.id === id && fault.error };
}

/** In place of a photo that is not there yet, or cannot be read. */
export function Unopened({ error, move }) {
  useKeys({ a: () => move(-1), arrowleft: () => move(-1), d: () => move(1), arrowright: () => move(1) });
  if (!error) return html`<div class="empty"><${Spinner} /></div>`;
  return html`<${Empty} title=${t("This photo cannot be opened")}>
    <p class="muted">${error.message}</p>
    <button class="primary" onClick=${() => move(1)}>${t("Next photo")}</button>
  <//>`;
}

function hint({ tool, sketch, placing, object, ghosts, isHidden, waiting, drafts, awaitsDrafts, hasGuesses, document: { isBlank } }) {
  if (isHidden) return t("The labels are hidden. H shows them.");
  if (!state.set.classes.length) return t("Press C and type the name of the first class.");
  if (waiting.length) return t("Outlining… The first time, this downloads SAM (156 MB).");
  if (awaitsDrafts) return t("Drafting… The first photo takes longest, as the model must load. You can draw meanwhile.");
  if (placing) return t("Click “{name}”. Alt+click marks it as hidden, and X skips it.", { name: placing });
  if (sketch && tool === "mask") return t("Click the next point. Enter closes the outline, and Backspace takes a point back.");
  if (sketch?.[1]) return t("Click the opposite side.");
  if (object && tool === "wand") return t("Shift+click adds to this object, and Alt+click takes away. A number changes its class.");
  if (object?.polygons) return t("Drag its points, and Alt+click one to remove it. A number changes its class.");
  if (object) return t("Drag it or its handles. A number changes its class.");
  if (isBlank && drafts[0]?.box) return t("Enter accepts the draft. Click a shape to correct it, or point at it and press Delete. Comma shows fewer.");
  if (isBlank && hasGuesses && !drafts.length) return t("The model is sure of nothing here. Draw, or press the full stop for its best guess.");
  if (ghosts.length) return t("The model sees more. Click a dotted shape to add it.");
  return {
    box: t("Drag a box around each object. Click one to change it."),
    wand: t("Click an object, or drag a box around it."),
    mask: t("Click around the object, point by point."),
    rotated: t("Drag along one side of the object, then click the opposite side."),
  }[tool] ?? t("Press a class's number.");
}

function Tools({ editing, onDialog }) {
  const names = { box: [t("Box"), "B"], wand: [t("Click to outline"), "W"], mask: [t("Polygon"), "P"], rotated: [t("Rotated box")] };
  return html`<div class="tools">
    ${TOOLS[state.set.kind].map((tool) => html`<${IconButton} icon=${tool} label=${names[tool][0]} shortcut=${names[tool][1]}
      aria-pressed=${tool === editing.tool} onClick=${() => editing.chooseTool(tool)} />`)}
    ${state.set.kind !== "class" && html`<hr />`}
    <${IconButton} icon="undo" label=${t("Undo")} shortcut="Ctrl+Z" disabled=${!editing.document.past.length} onClick=${() => editing.step("undo")} />
    <${IconButton} icon="redo" label=${t("Redo")} shortcut="Ctrl+Y" disabled=${!editing.document.future.length} onClick=${() => editing.step("redo")} />
    <${IconButton} icon="history" label=${t("History")} onClick=${() => onDialog("history")} />
    <${IconButton} icon="fit" label=${t("Fit the photo")} shortcut="F" onClick=${() => editing.set({ view: FITTED })} />
    <span class="grow" />
    <${IconButton} icon="keys" label=${t("Keys")} shortcut="?" onClick=${() => onDialog("keys")} />
  </div>`;
}

/** `bar` goes above the photo, `beside` next to it, and `panel` under the classes. `flow` is for the keys. */
export function Workbench({ editing, flow, bar, beside, panel, label }) {
  const [dialog, setDialog] = useState(null);
  const { kind } = state.set, { photo } = editing;
  const chooseClass = (name) => editing.chooseClass(name).then(() => kind === "class" && flow.accept());
  const close = () => setDialog(null);
  useEditingKeys(editing, { ...flow, chooseClass, help: () => setDialog("keys") });
  return html`<div class="workbench">
    <${Tools} editing=${editing} onDialog=${setDialog} />
    <div class="column">
      <div class="toolbar">${bar}</div>
      <div class="stages"><${Canvas} editing=${editing} label=${label} />${beside}</div>
      <p class="hint">${hint(editing)}</p>
    </div>
    <aside>
      ${editing.document.fault && html`<${Notice} tone="bad">${t("Not saved yet: {cause}", { cause: editing.document.fault })}<//>`}
      ${photo.problems.map((problem) => html`<${Notice} tone="warn">${t(problem)}<//>`)}
      <${ClassPanel} editing=${editing} onChoose=${chooseClass} />
      ${panel}
      ${kind === "keypoints" && html`<${KeypointPanel} editing=${editing} />`}
      ${kind !== "class" && html`<${ObjectPanel} editing=${editing} />`}
    </aside>
    ${dialog === "keys" && html`<${KeysDialog} onClose=${close} />`}
    ${dialog === "history" && html`<${HistoryDialog} editing=${editing} onClose=${close} />`}
    ${editing.document.conflict && html`<${ConflictDialog} photoDocument=${editing.document} />`}
  </div>`;
}
