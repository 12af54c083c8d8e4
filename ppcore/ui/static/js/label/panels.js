// The lists beside the photo: classes, objects and keypoints.
import { html } from "../preact.js";
import { changeSet, state } from "../state.js";
import { t } from "../text.js";
import { Entry, IconButton, Key, Swatch } from "../widgets.js";

/** The class that is meant by what was typed: its name, or the start of only one. Otherwise it is a new one. */
function classMeant(text) {
  const names = state.set.classes.map((each) => each.name);
  const begun = names.filter((name) => name.toLowerCase().startsWith(text.toLowerCase()));
  return names.includes(text) || begun.length !== 1 ? text : begun[0];
}

export function ClassPanel({ editing, onChoose }) {
  const current = state.set.kind === "class" ? editing.objects[0]?.label : (editing.object?.label ?? editing.label);
  return html`<section class="list">
    <h3>${t("Classes")}</h3>
    <div class="list limited">
      ${state.set.classes.map(({ name }, place) => html`<button aria-pressed=${name === current} onClick=${() => onChoose(name)}>
        <${Swatch} name=${name} /><span class="grow clipped">${name}</span>${place < 10 && html`<${Key} name=${(place + 1) % 10} />`}
      </button>`)}
    </div>
    <${Entry} id="find-class" label=${t("Find or add a class")} onEnter=${(text, field) => (field.blur(), onChoose(classMeant(text)))} />
  </section>`;
}

export function ObjectPanel({ editing }) {
  const { objects, selected } = editing;
  const lacksOutlines = state.set.kind === "mask" && objects.some((each) => !each.polygons && !each.crowd);
  return html`<section class="list">
    <h3>${t("Objects")} <span class="count">${objects.length}</span></h3>
    <div class="list limited">
      ${objects.map((object, row) => html`<div class="item">
        <button aria-pressed=${row === selected} onClick=${() => editing.select(row)}>
          <${Swatch} name=${object.label} /><span class="grow clipped">${object.label}</span>
          <span class="count">${object.crowd ? t("crowd") : editing.document.isBlank && object.score?.toFixed(2)}</span>
        </button>
        <${IconButton} icon="close" label=${t("Delete")} onClick=${() => editing.remove(row)} />
      </div>`)}
    </div>
    ${lacksOutlines && html`<button class="spaced" onClick=${() => editing.outlineBoxes()}>${t("Outline every box")}<${Key} name="O" /></button>`}
  </section>`;
}

export function KeypointPanel({ editing }) {
  const points = new Map(Object.entries(editing.object?.keypoints ?? {}));
  const stateOf = (name) => (points.has(name) ? (points.get(name)[2] < 2 ? t("hidden") : t("placed")) : "");
  return html`<section class="list">
    <h3>${t("Keypoints")}</h3>
    <div class="list limited">
      ${state.set.keypoints.map((name) => html`
        <button disabled=${!editing.object} aria-pressed=${name === editing.placing} onClick=${() => editing.set({ placing: name })}>
          <span class="grow clipped">${name}</span><span class="count">${stateOf(name)}</span>
        </button>`)}
    </div>
    <${Entry} label=${t("Add a keypoint")} onEnter=${(name) => changeSet("classes/keypoint", { name })} />
  </section>`;
}
