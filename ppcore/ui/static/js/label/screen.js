// Label: the photos of the grid, one after another.
import { get } from "../api.js";
import { html, useEffect } from "../preact.js";
import { go, loadSet, route, state, toast, told } from "../state.js";
import { t } from "../text.js";
import { Empty, IconButton, Key } from "../widgets.js";
import { unsaved } from "./documents.js";
import { above, DraftPanel, draftSource, thresholdOf, usePrediction } from "./drafts.js";
import { clamp } from "./geometry.js";
import { captionOf } from "./shapes.js";
import { Unopened, useEditing, Workbench } from "./workbench.js";

const AHEAD = 3; // photos
const END = "end";

/** Fills the queue, and starts at the first photo that is still to do. */
async function begin(id) {
  const list = (show) => get("photos", { ...state.filter, show });
  let queue = state.queue ?? (await list(state.filter.show));
  if (id && id !== END && !queue.includes(id)) queue = await get("photos");
  for (const show of id ? [] : ["unlabelled", "unreviewed"]) {
    const toDo = new Set(id ? [] : await list(show));
    id ??= queue.find((each) => toDo.has(each));
  }
  state.queue = queue;
  if (route()[0] === "label") go("label", id ?? queue[0] ?? END);
}

function Status({ editing }) {
  const { shown, saved, isBlank } = editing.document;
  if (shown.isEdited) return html`<span class="badge good">${t("Reviewed")}</span>`;
  if (saved.status === "model-labelled" || (isBlank && editing.drafts.length)) return html`<span class="badge warn">${t("A model's draft")}</span>`;
  return html`<span class="badge">${isBlank ? t("No labels yet") : t("Unreviewed")}</span>`;
}

function End() {
  useEffect(() => void loadSet(), [unsaved().length]);
  const { all, unlabelled } = state.set.counts;
  return html`<${Empty} title=${t("That was the last photo")}>
    <p class="muted">${t("{done} of {all} photos are labelled.", { done: all - unlabelled, all })}</p>
    <div class="row">
      <button onClick=${() => go("photos")}>${t("Back to the grid")}</button>
      <button class="primary" onClick=${() => go("train")}>${t("Train a model")}</button>
    </div>
  <//>`;
}

function Photo({ id, queue }) {
  const place = queue.indexOf(id), following = queue.slice(place + 1, place + 1 + AHEAD), source = draftSource();
  const { editing, error } = useEditing(id, following);
  const prediction = usePrediction(id, source, following);
  const move = (by) => place + by >= 0 && go("label", queue[place + by] ?? END);
  if (!editing) return html`<${Unopened} error=${error} move=${move} />`;

  const { found } = prediction, byClass = state.set.kind === "class";
  const guesses = above(found?.objects ?? [], 0, editing.photo), sure = guesses.filter(({ score }) => score >= thresholdOf(source, found));
  editing.drafts = guesses.slice(0, editing.draftCount ?? sure.length);
  editing.hasGuesses = guesses.length > 0;
  editing.awaitsDrafts = Boolean(prediction.isPending) && editing.document.isBlank;
  // Until its draft or its outline is there, a photo would be accepted as showing nothing.
  const isEarly = () => editing.awaitsDrafts || editing.waiting.length > 0;
  const accept = () => {
    if (isEarly()) return;
    if (byClass && !editing.objects.length) return toast(t("Press a class's number."));
    editing.document.accept(editing.objects);
    move(1);
  };
  const bar = html`
    <${IconButton} icon="left" label=${t("Previous photo")} shortcut="A" disabled=${place === 0} onClick=${() => move(-1)} />
    <span class="count position">${(place + 1).toLocaleString()} / ${queue.length.toLocaleString()}</span>
    <${IconButton} icon="right" label=${t("Next photo")} shortcut="D" onClick=${() => move(1)} />
    <b class="clipped" title=${editing.photo.name}>${editing.photo.name}</b>
    <${Status} editing=${editing} />
    <span class="grow" />
    <button class="primary" disabled=${isEarly()} onClick=${accept}>
      ${editing.objects.length || byClass || isEarly() ? t("Accept") : t("Nothing here")}<${Key} name="Enter" />
    </button>`;
  const step = (by) => () => found && !byClass && editing.set({ draftCount: clamp(editing.drafts.length + by, 0, guesses.length) });
  const flow = { accept, move, keys: { ",": step(-1), ".": step(1) } };
  const [own] = byClass ? editing.objects : [];
  return html`<${Workbench} editing=${editing} flow=${flow} bar=${bar} label=${own && captionOf(own, editing.document.isBlank)}
    panel=${html`<${DraftPanel} source=${source} prediction=${prediction} onChange=${() => (editing.draftCount = null)} />`} />`;
}

export function LabelScreen() {
  const [, id] = route(), { queue } = state;
  const isReady = id === END || Boolean(queue?.includes(id));
  useEffect(() => void (isReady || told(begin(id))), [isReady]);
  return html`<main>${isReady && (id === END ? html`<${End} />` : html`<${Photo} id=${id} queue=${queue} />`)}</main>`;
}
