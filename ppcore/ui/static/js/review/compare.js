// This run beside an earlier one, both scored on today's labels.
import { get, modelPath, post } from "../api.js";
import { useAnswer } from "../hooks.js";
import { html, useState } from "../preact.js";
import { go, state } from "../state.js";
import { t } from "../text.js";
import { scoreTitle } from "../train/run.js";
import { Empty, Notice, Select, Spinner, Swatch } from "../widgets.js";

const WHOLE = ["accuracy", "macro_F1", "mask_AP50", "mask_AP", "obb_AP50", "obb_AP", "keypoint_AP50", "keypoint_AP", "AP50", "AP", "precision", "recall"];

function Row({ title, values: [before, after] }) {
  const gain = before === null || after === null ? 0 : Number((after - before).toFixed(3));
  return html`<tr>
    <th scope="row">${title}</th><td>${before?.toFixed(3) ?? "–"}</td><td>${after?.toFixed(3) ?? "–"}</td>
    <td class=${gain > 0 ? "good" : gain < 0 ? "bad" : ""}>${gain ? `${gain > 0 ? "+" : "−"}${Math.abs(gain).toFixed(3)}` : ""}</td>
  </tr>`;
}

function Table({ model, other }) {
  const { answer, error } = useAnswer(() => post(`${modelPath(model)}/compare`, { other }), []);
  if (error) return html`<${Notice} tone="bad">${error.message}<//>`;
  if (!answer) return html`<p class="row muted"><${Spinner} />${t("Scoring both on today's labels…")}</p>`;
  const { scores, notes } = answer, titles = { precision: t("Precision"), recall: t("Recall") };
  return html`
    <table>
      <thead><tr><th /><th>${other}</th><th>${model}</th><th>${t("Change")}</th></tr></thead>
      <tbody>
        ${WHOLE.filter((name) => scores[name]).map((name) => html`<${Row} title=${titles[name] ?? scoreTitle(name)} values=${scores[name]} />`)}
        ${state.set.classes.filter(({ name }) => scores[`F1/${name}`]).map(({ name }) => html`
          <${Row} title=${html`<span class="row"><${Swatch} name=${name} />${name}<span class="muted">F1</span></span>`} values=${scores[`F1/${name}`]} />`)}
      </tbody>
    </table>
    ${notes.map((note) => html`<${Notice} tone="warn">${t(note)}<//>`)}`;
}

export function Compare({ model }) {
  const { answer } = useAnswer(() => get("runs"), []);
  const [chosen, setChosen] = useState(null);
  if (!answer) return null;
  const names = answer.runs.map((run) => run.name).filter((name) => state.set.models.includes(name));
  const others = names.includes(model) ? names.filter((name) => name !== model) : [];
  const other = chosen ?? names[names.indexOf(model) + 1] ?? others[0];
  if (!others.length) {
    return html`<${Empty} title=${t("There is no other run to compare with")}>
      <p class="muted">${t("Mend some labels and train again, to see what that gains.")}</p>
      <button class="primary" onClick=${() => go("train")}>${t("Train again")}</button>
    <//>`;
  }
  return html`<div class="page"><section class="panel stack narrow">
    <div class="row">
      <h2 class="grow">${t("Compare with")}</h2>
      <${Select} label=${t("Compare with")} options=${others.map((name) => [name, name])} value=${other} onChange=${setChosen} />
    </div>
    <${Table} key=${other} model=${model} other=${other} />
  </section></div>`;
}
