// The set's classes: a filter, and the place to add, rename and merge them.
import { forgetDocuments } from "../label/documents.js";
import { html, useState } from "../preact.js";
import { changeSet, state } from "../state.js";
import { t } from "../text.js";
import { Dialog, Entry, IconButton, Notice, Swatch } from "../widgets.js";

function ClassDialog({ name, count, onClose }) {
  const [text, setText] = useState(name);
  const to = text.trim(), others = state.set.classes.map((each) => each.name).filter((each) => each !== name);
  const change = async (action, body) => {
    if (!(await changeSet(`classes/${action}`, body))) return;
    forgetDocuments(); // an undo would bring the old name back
    onClose();
  };
  return html`<${Dialog} title=${t("Rename or merge “{name}”", { name })} onClose=${onClose}>
    <form class="stack" onSubmit=${(event) => (event.preventDefault(), change("rename", { name, to }))}>
      <label>${t("A new name, or that of the class to merge it into")}
        <input list="other-classes" required autofocus value=${text} onFocus=${({ target }) => target.select()} onInput=${({ target }) => setText(target.value)} />
      </label>
      <datalist id="other-classes">${others.map((each) => html`<option value=${each} />`)}</datalist>
      ${state.set.merges.filter(([, into]) => into === name).map(([old]) => html`<${Notice}>
        <span class="grow">${t("“{name}” was merged into this class.", { name: old })}</span>
        <button type="button" onClick=${() => change("unmerge", { name: old })}>${t("Undo the merge")}</button>
      <//>`)}
      <div class="row end">
        ${!count && html`<button type="button" onClick=${() => change("remove", { name })}>${t("Remove the class")}</button>`}
        <button class="primary">${others.includes(to) ? t("Merge into “{name}”", { name: to }) : t("Rename")}</button>
      </div>
    </form>
  <//>`;
}

export function Classes({ chosen, onChoose }) {
  const [edited, setEdited] = useState(null);
  const close = () => {
    if (chosen && !state.set.classes.some((each) => each.name === chosen)) onChoose("");
    setEdited(null);
  };
  return html`<section class="list">
    <h3>${t("Classes")}</h3>
    ${state.set.classes.map(({ name, count }) => html`<div class="item">
      <button aria-pressed=${name === chosen} onClick=${() => onChoose(name === chosen ? "" : name)}>
        <${Swatch} name=${name} /><span class="grow clipped">${name}</span><span class="count">${count.toLocaleString()}</span>
      </button>
      <${IconButton} icon="pencil" label=${t("Rename or merge “{name}”", { name })} onClick=${() => setEdited({ name, count })} />
    </div>`)}
    <${Entry} label=${t("Add a class")} onEnter=${(name) => changeSet("classes/add", { name })} />
    ${edited && html`<${ClassDialog} ...${edited} onClose=${close} />`}
  </section>`;
}
