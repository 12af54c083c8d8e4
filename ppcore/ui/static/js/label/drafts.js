// Drafts: what a model would label, from the classes' names or from a trained model.
import { post } from "../api.js";
import { html, useEffect, useState } from "../preact.js";
import { recall, remember, state } from "../state.js";
import { t } from "../text.js";
import { Dialog, Notice, Select, Spinner, Swatch } from "../widgets.js";
import { isSound, nesting, overlap, withArea } from "./geometry.js";

const BY_NAMES = ":names"; // no run can be called that

const descriptions = () => {
  const known = new Map(recall("descriptions", []));
  return state.set.classes.map(({ name }) => [name, known.get(name) ?? ""]);
};

function sources() {
  const byNames = ["box", "mask", "keypoints"].includes(state.set.kind) ? [[BY_NAMES, t("From the class names")]] : [];
  return [["", t("Off")], ...byNames, ...state.set.models.map((name) => [name, t("From {name}", { name })])];
}

/** The newest model, unless the person has chosen since that was trained. */
export function draftSource() {
  const [newest = ""] = state.set.models, [chosen, newestThen] = recall("drafts", []);
  return newestThen === newest && sources().some(([name]) => name === chosen) ? chosen : newest;
}

/** Whether a box only repeats a better one, or is a faint part or surround of it. */
function repeats(object, better) {
  const isFaint = object.label === better.label && object.score < better.score / 2;
  return overlap(object.box, better.box) >= 0.7 || (isFaint && nesting(object.box, better.box) > 0.9);
}

/** The objects from a score up, and of those in one place only the best. */
export function above(objects, threshold, photo) {
  const kept = [];
  for (const each of objects.filter(({ score }) => score >= threshold)) {
    if (!each.box || (isSound(each, photo) && !kept.some((better) => repeats(each, better)))) kept.push(each);
  }
  return kept;
}

async function predict(id, source, following, signal) {
  const model = source === BY_NAMES ? { descriptions: descriptions() } : { model: source };
  const found = await post(`photos/${id}/draft`, { ...model, following }, signal);
  const bare = found.objects.filter((each) => state.set.kind === "mask" && !each.polygons && each.score >= thresholdOf(source, found));
  if (!bare.length) return found;
  const outlines = await post(`photos/${id}/outline`, { boxes: bare.map((each) => each.box) }, signal);
  const outlined = (each) => (outlines[bare.indexOf(each)]?.polygons ? withArea(each, outlines[bare.indexOf(each)]) : each);
  return { ...found, objects: found.objects.map(outlined) };
}

// A draft too many costs a key, and one too few a whole shape.
export const thresholdOf = (source, found) => recall(`threshold of ${source}`, Math.min(found.threshold, 0.5));

/** The prediction of `source` for a photo, as `found` or an `error`; neither while it is being made. */
export function usePrediction(id, source, following) {
  const [result, setResult] = useState({});
  const key = JSON.stringify([id, source, source === BY_NAMES && descriptions()]);
  useEffect(() => {
    const controller = new AbortController();
    const keep = (outcome) => controller.signal.aborted || setResult({ key, ...outcome });
    if (source) predict(id, source, following, controller.signal).then((found) => keep({ found }), (error) => keep({ error }));
    return () => controller.abort();
  }, [key]);
  return result.key === key ? result : { isPending: Boolean(source) };
}

function DescriptionsDialog({ onClose }) {
  const save = (event) => {
    event.preventDefault();
    const texts = new FormData(event.target).getAll("text");
    remember("descriptions", descriptions().map(([name], place) => [name, texts[place]]));
    onClose(true);
  };
  return html`<${Dialog} title=${t("Draft from the class names")} onClose=${() => onClose(false)}>
    <form class="stack" onSubmit=${save}>
      <p class="muted">${t("A large model, OWL-ViT, looks for each class. It knows everyday things, by their English names. The first use downloads 613 MB.")}</p>
      ${descriptions().map(([name, text]) => html`<label class="beside">
        <span class="row"><${Swatch} name=${name} /><span class="clipped">${name}</span></span>
        <input name="text" defaultValue=${text} placeholder=${t("Describe it, if the name is not enough")} />
      </label>`)}
      <div class="row end"><button class="primary">${t("Draft")}</button></div>
    </form>
  <//>`;
}

const lastAnswers = new Map();

export function DraftPanel({ source, prediction, onChange }) {
  const [isDescribing, setDescribing] = useState(false);
  const { found, error, isPending } = prediction;
  if (found) lastAnswers.set(source, found);
  const scale = lastAnswers.get(source); // so the slider stays while the next photo is drafted
  const use = (name) => (onChange(), remember("drafts", [name, state.set.models[0] ?? ""]));
  const slide = ({ target }) => (onChange(), remember(`threshold of ${source}`, target.valueAsNumber));
  if (sources().length < 2) return null;
  return html`<section class="stack tight">
    <h3>${t("Drafts")}${isPending && html`<${Spinner} />`}</h3>
    <${Select} label=${t("Drafts")} options=${sources()} value=${source} onChange=${(name) => (name === BY_NAMES ? setDescribing(true) : use(name))} />
    ${!source && html`<p class="count wraps">${t("Have a model label each photo first, and only correct it.")}</p>`}
    ${scale?.threshold > 0 && html`<label class="row slider">
      ${t("Least score")}
      <input type="range" min=${(scale.threshold / 3).toFixed(2)} max="0.95" step="0.01" value=${thresholdOf(source, scale)} onInput=${slide}
        onPointerUp=${({ target }) => target.blur()} />
      <span class="count">${thresholdOf(source, scale).toFixed(2)}</span>
    </label>`}
    ${source === BY_NAMES && html`<button onClick=${() => setDescribing(true)}>${t("Describe the classes…")}</button>`}
    ${error && html`<${Notice} tone="bad">${error.message}<//>`}
    ${isDescribing && html`<${DescriptionsDialog} onClose=${(isChosen) => (isChosen && use(BY_NAMES), setDescribing(false))} />`}
  </section>`;
}
