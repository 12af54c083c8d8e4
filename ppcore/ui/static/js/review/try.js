// A model's answer for any photo. The photo is not kept.
import { modelPath, post } from "../api.js";
import { useEvent } from "../hooks.js";
import { above } from "../label/drafts.js";
import { captionOf, Picture } from "../label/shapes.js";
import { html, useState } from "../preact.js";
import { told } from "../state.js";
import { t } from "../text.js";
import { Empty, Spinner } from "../widgets.js";

export function TryPhoto({ model }) {
  const [result, setResult] = useState(null);
  const [isBusy, setBusy] = useState(false);
  const send = async (file) => {
    if (!file) return;
    setBusy(true);
    setResult(await told(post(`${modelPath(model)}/try`, file)));
    setBusy(false);
  };
  useEvent("dragover", (event) => event.preventDefault());
  useEvent("drop", (event) => (event.preventDefault(), send(event.dataTransfer.files[0])));
  useEvent("paste", (event) => send(event.clipboardData.files[0]));
  const choose = html`<label class="button primary">
    ${isBusy && html`<${Spinner} />`}${t("Choose a photo")}
    <input type="file" class="unseen" onChange=${({ target }) => (send(target.files[0]), (target.value = ""))} />
  </label>`;
  if (!result) return html`<${Empty} title=${t("Drop or paste a photo here")}>${choose}<//>`;
  const objects = above(result.objects, result.threshold, result), [first] = objects;
  return html`<div class="tried">
    <${Picture} ...${result} objects=${objects} isDraft />
    <div class="row"><b>${first && !first.box ? captionOf(first, true) : t("{count} object found|{count} objects found", { count: objects.length })}</b>${choose}</div>
  </div>`;
}
