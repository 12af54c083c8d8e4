// Drawing objects. `pixel` is the width of one of the screen's pixels, in the photo's.
import { useSize } from "../hooks.js";
import { html } from "../preact.js";
import { colourOf, state } from "../state.js";
import { ringsOf } from "./geometry.js";

export const pathOf = (rings, end = "Z") => rings.map((ring) => `M${ring.join("L")}${end}`).join("");
export const captionOf = (object, hasScore) => (hasScore && object.score ? `${object.label} ${object.score.toFixed(2)}` : object.label);

const paths = new WeakMap(); // a photo is drawn again at each move of the pointer
const areaOf = (object) => paths.get(object) ?? paths.set(object, pathOf(ringsOf(object))).get(object);

function Keypoints({ points, pixel, isNamed }) {
  const names = state.set.keypoints, at = new Map(Object.entries(points).map(([name, point]) => [name, point.slice(0, 2)]));
  const limbs = state.set.skeleton.map((pair) => pair.map((place) => at.get(names[place]))).filter((pair) => pair.every(Boolean));
  return html`<path class="limbs" d=${pathOf(limbs, "")} />
    ${Object.entries(points).map(([name, [x, y, visibility]]) => html`<g transform="translate(${x} ${y}) scale(${pixel})">
      <circle class="point ${visibility < 2 ? "hidden" : ""}" r="4" />
      ${isNamed && html`<text x="8" y="4">${name}</text>`}
    </g>`)}`;
}

/** Its `look` is any of "draft", "ghost", "hovered" and "selected". */
export function Shape({ object, pixel, look = "", isBare }) {
  if (!object.box) return null;
  const [x, y] = object.corners?.toSorted((a, b) => a[1] - b[1])[0] ?? object.box;
  const isPredicted = /draft|ghost/.test(look), isGhost = look.includes("ghost");
  return html`<g class="shape ${look}" style=${{ color: colourOf(object.label) }}>
    <path class="halo" d=${areaOf(object)} />
    <path class="area" d=${areaOf(object)} />
    ${object.keypoints && html`<${Keypoints} points=${object.keypoints} pixel=${isBare ? pixel / 2 : pixel} isNamed=${look.includes("selected")} />`}
    ${!isBare && html`<text transform="translate(${x} ${isGhost ? object.box[3] : y}) scale(${pixel})" y=${isGhost || y < 16 * pixel ? 15 : -7}>
      ${isGhost && "+ "}${(!isGhost || look.includes("hovered")) && captionOf(object, isPredicted)}
    </text>`}
  </g>`;
}

/** A whole photo with objects on it, to look at only. */
export function Picture({ source, width, height, objects, isBare, isDraft }) {
  const [ref, room] = useSize();
  const pixel = Math.max(width / room.width, height / room.height);
  return html`<span class="picture" ref=${ref}>
    <img src=${source} alt="" draggable=${false} />
    ${Number.isFinite(pixel) && html`<svg viewBox="0 0 ${width} ${height}">
      ${objects.map((object) => html`<${Shape} object=${object} pixel=${pixel} isBare=${isBare} look=${isDraft ? "draft" : ""} />`)}
    </svg>`}
  </span>`;
}
