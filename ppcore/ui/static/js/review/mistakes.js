// The photos on which the model and the labels differ, to be mended in place.
import { get, modelPath } from "../api.js";
import { useAnswer } from "../hooks.js";
import { Icon } from "../icons.js";
import { above, usePrediction } from "../label/drafts.js";
import { nesting, overlap } from "../label/geometry.js";
import { captionOf, Shape } from "../label/shapes.js";
import { Stage, viewOf } from "../label/stage.js";
import { Unopened, useEditing, Workbench } from "../label/workbench.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../preact.js";
import { go } from "../state.js";
import { t } from "../text.js";
import { Empty, Key, Notice, Spinner } from "../widgets.js";

function describe({ kind, label, found }) {
  const names = { label: label?.label, found: found?.label };
  return {
    "wrong class": () => t("Labelled {label}, but it sees {found}", names),
    "poor box": () => t("It sees this {label} in another box", names),
    "no label": () => t("It sees {found} where nothing is labelled", names),
    "no object": () => t("It sees nothing where {label} is labelled", names),
    missed: () => t("It misses this {label}", names),
  }[kind]();
}

/** The row of the label that is doubted, as long as it is unchanged. */
const doubtedRow = ({ label }, objects) => objects.findIndex((each) => each.label === label?.label && (!each.box || overlap(each.box, label.box) > 0.99));

function withModelsAnswer(mistake, objects) {
  const { kind, found } = mistake, row = doubtedRow(mistake, objects);
  if (kind === "no label") return objects.some((each) => overlap(each.box, found.box) > 0.99) ? objects : [...objects, found];
  if (row < 0) return objects;
  if (!found) return objects.toSpliced(row, 1);
  return objects.with(row, kind === "wrong class" ? { ...objects[row], label: found.label } : found);
}

function Mistake({ model, mistake, following, move, onDone }) {
  const { editing, error } = useEditing(mistake.id, following);
  const { found } = usePrediction(mistake.id, model, []);
  useLayoutEffect(() => {
    const box = mistake.label?.box ?? mistake.found?.box;
    if (editing && box) editing.set({ selected: doubtedRow(mistake, editing.objects), view: viewOf(box, editing.photo) });
  }, [editing]);
  if (!editing) return html`<${Unopened} error=${error} move=${move} />`;

  const sure = found ? above(found.objects, found.threshold, editing.photo) : [];
  const meant = mistake.found?.box; // it stands alone in its place, since that is what M takes
  editing.drafts = meant ? [...sure.filter((each) => nesting(each.box, meant) < 0.3), mistake.found] : sure;
  const accept = () => (editing.document.edit(editing.objects), onDone());
  const take = () => editing.commit(withModelsAnswer(mistake, editing.objects), -1);
  const action = { "wrong class": t("Take its class"), "poor box": t("Take its shape"), "no label": t("Add it") }[mistake.kind] ?? t("Delete the label");
  const bar = html`
    <b class="clipped grow">${describe(mistake)}</b>
    <button onClick=${take}>${action}<${Key} name="M" /></button>
    <button class="primary" onClick=${accept}>${t("The labels are right")}<${Key} name="Enter" /></button>`;
  const draw = (pixel) => ({ shapes: editing.drafts.map((object) => html`<${Shape} object=${object} pixel=${pixel} look="draft" />`) });
  const named = (title, [first], hasScore) => (first && !first.box ? `${title}: ${captionOf(first, hasScore)}` : title);
  const beside = html`<${Stage} photo=${editing.photo} view=${editing.view} onView=${(view) => editing.set({ view })} draw=${draw}
    label=${named(t("Model"), sure, true)} />`;
  return html`<${Workbench} editing=${editing} flow=${{ accept, move, keys: { m: take } }} bar=${bar} beside=${beside}
    label=${named(t("Labels"), editing.objects)} />`;
}

function Row({ mistake, isCurrent, isDone, onOpen }) {
  const ref = useRef();
  useEffect(() => void (isCurrent && ref.current.scrollIntoView({ block: "nearest" })), [isCurrent]);
  return html`<button ref=${ref} class=${isDone ? "done" : ""} aria-pressed=${isCurrent} onClick=${onOpen}>
    <span class="grow lines"><span>${describe(mistake)}</span><span class="muted clipped">${mistake.name}</span></span>
    ${isDone && html`<span class="good"><${Icon} name="check" /></span>`}
  </button>`;
}

export function Mistakes({ model }) {
  const { answer, error } = useAnswer(() => get(`${modelPath(model)}/review`), [model], ({ done, total }) => done < total && 1500);
  const [visited, setVisited] = useState([]); // these keep their places, while the rest are still being ranked
  const [chosen, setPlace] = useState(null);
  const [done, setDone] = useState([]);
  if (error) return html`<div class="page"><${Notice} tone="bad">${error.message}<//></div>`;
  if (!answer) return html`<div class="empty"><${Spinner} /></div>`;

  const fresh = answer.rows.filter((row) => !visited.some((each) => each.id === row.id));
  const rows = [...visited, ...fresh.toSorted((a, b) => a.is_settled - b.is_settled)], isWorking = answer.done < answer.total;
  const place = chosen ?? (isWorking && !visited.length ? -1 : 0); // nothing opens by itself before the ranking is whole
  if (rows[place] && place >= visited.length) setVisited(rows.slice(0, place + 1));
  const move = (by) => setPlace(Math.min(Math.max(place + by, 0), rows.length));
  const progress = t("Looking at the photos: {done} of {total}", answer);
  return html`<div class="mistakes">
    <aside class="list" aria-label=${t("Mistakes")}>
      <h3>${isWorking ? html`${answer.done} / ${answer.total}<${Spinner} />` : t("The likeliest mistakes first")}</h3>
      ${rows.map((row, index) => html`<${Row} key=${row.id} mistake=${row} isCurrent=${index === place}
        isDone=${row.is_settled || done.includes(row.id)} onOpen=${() => setPlace(index)} />`)}
    </aside>
    ${rows[place]
      ? html`<${Mistake} model=${model} mistake=${rows[place]} following=${rows.slice(place + 1, place + 3).map((row) => row.id)} move=${move}
          onDone=${() => (setDone([...done, rows[place].id]), move(1))} />`
      : html`<${Empty} title=${isWorking ? progress : rows.length ? t("That was the last photo") : t("The model agrees with every label")}>
          ${isWorking && html`<progress max=${answer.total} value=${answer.done} />`}
          ${!isWorking && html`<div class="row">
            <button onClick=${() => go("review", model, "export")}>${t("Export this model")}</button>
            <button class="primary" onClick=${() => go("train")}>${t("Train again")}</button>
          </div>`}
        <//>`}
  </div>`;
}
