import { post } from "../api.js";
import { html, useState } from "../preact.js";
import { loadSet, state } from "../state.js";
import { t } from "../text.js";
import { Choice, Dialog, Notice, Spinner } from "../widgets.js";

const formatNames = () => ({ coco: "COCO", voc: "Pascal VOC", yolo: "YOLO", labelme: "LabelMe", dota: "DOTA", folders: t("A folder for each class") });

/** Writes the set with its edits for another tool. */
export function WriteDialog({ onClose }) {
  const [format, setFormat] = useState(state.set.formats[0]);
  const [folder, setFolder] = useState(state.set.copy);
  const [result, setResult] = useState({});
  const write = () => {
    setResult({ isBusy: true });
    post("write", { folder, format }).then(setResult, (error) => setResult({ error })).then(loadSet);
  };
  return html`<${Dialog} title=${t("Write out the set")} onClose=${onClose}>
    <p class="muted">${t("ppcore reads your edits where they are. For another tool, write a copy of the labelled photos that has them.")}</p>
    <${Choice} label=${t("Format")} options=${state.set.formats.map((name) => [name, formatNames()[name]])} value=${format} onChange=${setFormat} />
    <label>${t("A new folder")}<input value=${folder} onInput=${({ target }) => setFolder(target.value)} /></label>
    ${result.error && html`<${Notice} tone="bad">${result.error.message}<//>`}
    ${result.folder && html`<${Notice} tone="good">${t("Wrote {path}", { path: result.folder })}<//>`}
    <div class="row end"><button class="primary" disabled=${result.isBusy} onClick=${write}>${result.isBusy && html`<${Spinner} />`}${t("Write")}</button></div>
  <//>`;
}
