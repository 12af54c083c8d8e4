// The photo that is being edited, with its objects, their handles and what is half drawn.
import { html } from "../preact.js";
import { colourOf, state } from "../state.js";
import { boxAround, contains, cornersOf, inPhoto, middle, rectangleOn, rowAt } from "./geometry.js";
import { gestureAt } from "./gestures.js";
import { handleAt, handlesOf } from "./handles.js";
import { pathOf, Shape } from "./shapes.js";
import { Stage } from "./stage.js";

function sketchPath({ sketch, tool, photo }, pointer) {
  const end = inPhoto(pointer ?? sketch.at(-1), photo);
  if (tool === "mask") return pathOf([[...sketch, end]], "");
  if (tool !== "rotated") return pathOf([cornersOf(boxAround([sketch[0], end]))]);
  return pathOf([sketch[1] ? rectangleOn(...sketch, pointer ?? end) : [sketch[0], end]]);
}

function cursorAt(editing, handles, pointer, pixel) {
  if (state.set.kind === "class") return "default";
  if (!pointer || editing.sketch || editing.placing) return "crosshair";
  const handle = handleAt(handles, pointer, pixel);
  if (handle) return handle.cursor ?? "pointer";
  if (editing.object && contains(editing.object, pointer)) return "move";
  return rowAt(editing.ghosts, pointer) >= 0 ? "copy" : "crosshair";
}

export function Canvas({ editing, label }) {
  const { photo, objects, selected, preview, sketch } = editing;
  const draw = (pixel, pointer) => {
    editing.hovered = -1;
    if (editing.isHidden) return {};
    const handles = editing.placing ? [] : handlesOf(preview ?? editing.object, photo, pixel, state.set.kind);
    const cursor = cursorAt(editing, handles, pointer, pixel);
    const mark = (kind, [x, y], radius) => html`<circle class=${kind} cx=${x} cy=${y} r=${radius * pixel} />`;
    editing.hovered = pointer && !sketch && !editing.object ? rowAt(objects, pointer) : -1;
    const look = (row) => `${editing.document.isBlank ? "draft" : ""} ${row === selected ? "selected" : row === editing.hovered ? "hovered" : ""}`;
    const hasGuides = pointer && cursor === "crosshair" && editing.tool === "box" && !editing.placing;
    const [x, y] = hasGuides ? inPhoto(pointer, photo) : [];
    const shapes = html`
      ${hasGuides && html`<path class="guides" d="M0 ${y}H${photo.width}M${x} 0V${photo.height}" />`}
      ${editing.ghosts.map((object) => html`<${Shape} object=${object} pixel=${pixel} look="ghost ${pointer && contains(object, pointer) ? "hovered" : ""}" />`)}
      ${objects.map((object, row) => html`<${Shape} object=${(row === selected && preview) || object} pixel=${pixel} look=${look(row)} />`)}
      <g style=${{ color: colourOf(editing.object?.label ?? editing.label) }}>
        ${handles.map(({ kind, point }) => kind !== "keypoint" && mark(`handle ${kind}`, point, kind === "between" || kind === "vertex" ? 3 : 4.5))}
        ${sketch && html`<path class="sketch" d=${sketchPath(editing, pointer)} />`}
        ${editing.tool === "mask" && sketch?.map((point, place) => mark("handle", point, place ? 3 : 5))}
        ${editing.waiting.map((each) => mark("waiting", each.length === 4 ? middle(each, each.slice(2)) : each, 7))}
      </g>`;
    return { shapes, cursor };
  };
  return html`<${Stage} photo=${photo} view=${editing.view} onView=${(view) => editing.set({ view })} draw=${draw} label=${label}
    onPress=${(...press) => gestureAt(editing, ...press)} />`;
}
