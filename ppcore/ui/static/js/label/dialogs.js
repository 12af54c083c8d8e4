// A photo's earlier labels, and the choice between two versions of them.
import { get, imageUrl, thumbnailUrl } from "../api.js";
import { useAnswer } from "../hooks.js";
import { html } from "../preact.js";
import { go, told } from "../state.js";
import { moment, t } from "../text.js";
import { Dialog } from "../widgets.js";
import { Picture } from "./shapes.js";

const summary = (objects) => (objects.length === 1 ? objects[0].label : t("{count} objects", { count: objects.length }));

export function ConflictDialog({ photoDocument }) {
  const other = photoDocument.conflict, isOfFile = other.status === "conflict";
  const side = (title, objects, action, keepsOurs) => html`<figure class="stack tight">
    <b>${title} <span class="muted">· ${summary(objects)}</span></b>
    <${Picture} ...${other} source=${imageUrl(other)} objects=${objects} />
    <button onClick=${() => told(photoDocument.settle(keepsOurs))}>${action}</button>
  </figure>`;
  return html`<${Dialog} title=${t("This photo has two sets of labels")} isWide onClose=${() => go("photos")}>
    <p class="muted">${isOfFile
      ? t("The photo or its label file has changed outside ppcore since you edited it.")
      : t("Its labels were changed in another tab or program while you were editing it.")}</p>
    <div class="pair">
      ${side(t("Yours"), photoDocument.objects, t("Keep mine"), true)}
      ${side(isOfFile ? t("In the file") : t("Theirs"), other.filed ?? other.objects, t("Take these"), false)}
    </div>
  <//>`;
}

export function HistoryDialog({ editing, onClose }) {
  const { photo } = editing;
  const { answer: revisions = [] } = useAnswer(() => get(`photos/${photo.id}/history`), [photo]);
  const restore = (objects) => (objects ? editing.commit(objects, -1) : editing.document.revert(), onClose());
  return html`<${Dialog} title=${t("History")} isWide onClose=${onClose}>
    <p class="muted">${t("Every saved state of this photo, the newest first. Click one to restore it.")}</p>
    <div class="history">
      ${revisions.filter((each) => each.objects).slice(0, 100).map(({ time, objects }) => html`
        <button class="card" onClick=${() => restore(objects)}>
          <${Picture} ...${photo} source=${thumbnailUrl(photo)} objects=${objects} isBare />
          <span class="caption"><span class="grow clipped">${summary(objects)}</span>${moment(time)}</span>
        </button>`)}
    </div>
    <div class="row end">
      <button disabled=${!editing.document.shown.isEdited} onClick=${() => restore(null)}>${t("Go back to before my edits")}</button>
    </div>
  <//>`;
}
