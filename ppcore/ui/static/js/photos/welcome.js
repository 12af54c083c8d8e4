// The first question for a folder without labels: what is to be labelled?
import { post } from "../api.js";
import { Icon } from "../icons.js";
import { forgetDocuments } from "../label/documents.js";
import { html, useState } from "../preact.js";
import { go, state, told, update } from "../state.js";
import { t } from "../text.js";

export const kinds = () => ({
  box: [t("Boxes"), t("Find and count objects")],
  mask: [t("Outlines"), t("Their exact shape and area")],
  rotated: [t("Rotated boxes"), t("Long objects at any angle")],
  keypoints: [t("Keypoints"), t("Named points on each object")],
  class: [t("Image classes"), t("One class for each photo")],
});

const namesIn = (text) => text.split(/[,，、;；\n]/).map((name) => name.trim()).filter(Boolean);

export async function chooseKind(kind, classes = [], keypoints = []) {
  let set = await post("kind", { kind });
  for (const name of classes) set = await post("classes/add", { name });
  for (const name of keypoints) set = await post("classes/keypoint", { name });
  forgetDocuments();
  update({ set, queue: null, edition: state.edition + 1 });
}

export function Welcome() {
  const [kind, setKind] = useState("box");
  const start = (event) => {
    event.preventDefault();
    const fields = new FormData(event.target);
    const [classes, keypoints] = ["classes", "keypoints"].map((name) => namesIn(fields.get(name) ?? ""));
    told(chooseKind(kind, classes, keypoints).then(() => go("label")));
  };
  return html`<main class="page">
    <form class="welcome stack" onSubmit=${start}>
      <h1>${t("What should the model learn?")}</h1>
      <p class="muted">${t("{count} photo has no labels yet.|{count} photos have no labels yet.", { count: state.set.counts.all })}</p>
      <div class="options">
        ${Object.entries(kinds()).map(([name, [title, use]]) => html`
          <button type="button" aria-pressed=${name === kind} onClick=${() => setKind(name)}>
            <${Icon} name=${name} /><b>${title}</b><span class="muted">${use}</span>
          </button>`)}
      </div>
      <label>${t("Classes, with commas between them")}<input name="classes" required autofocus placeholder=${t("cone, pallet, forklift")} /></label>
      ${kind === "keypoints" && html`
        <label>${t("Keypoints, in the order in which you will click them")}<input name="keypoints" required placeholder=${t("tip, base")} /></label>`}
      <div class="row">
        <button class="primary">${t("Start labelling")}</button>
        <span class="muted">${t("You can add and rename classes later. Your photos are never changed.")}</span>
      </div>
    </form>
  </main>`;
}
