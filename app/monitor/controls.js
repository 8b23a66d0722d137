// Muting, what may be said, and trying another grammar.

import { byId, element, write } from "./dom.js";
import { get, post } from "./requests.js";

const GRAMMAR_SECONDS = 60;

let isMuted = false;
let isTrial = false;
let isSwitching = false;
/** Which grammars are on the page or on their way to it. */
let shownHash = "";
/** What was last put in the editor for the user. Anything else there is their own draft. */
let offered = "";
/** Why the last press of Mute failed, if it did. */
export let muteFailure = "";

function describe({ name, wake, examples, count, isComplete }, _, decoders) {
  const whose = decoders.length > 1 ? `${name}: ` : "";
  const extent = isComplete ? "Any of these" : `${count ?? "Very many"} sentences, such as these`;
  const part = element("div");
  const list = element("ul");
  list.append(...examples.map((sentence) => element("li", sentence)));
  part.append(element("small", `${whose}${extent}${wake ? `, after “${wake}”` : ""}:`), list);
  return part;
}

async function loadGrammars() {
  try {
    const answer = await get("grammar", GRAMMAR_SECONDS);
    isTrial = answer.isTrial;
    byId("grammars").replaceChildren(...answer.decoders.map(describe));
    const draft = byId("draft");
    if (draft.value !== offered) return;
    draft.value = answer.decoders[0].source;
    offered = draft.value;
  } catch {
    shownHash = "";
  }
}

async function switchGrammar(path, value, done) {
  isSwitching = true;
  write(byId("outcome"), "Switching …", "");
  try {
    await post(path, value);
    await loadGrammars();
    write(byId("outcome"), done);
  } catch (error) {
    write(byId("outcome"), error.message, "bad");
  }
  isSwitching = false;
}

async function toggleMute() {
  const verb = isMuted ? "Unmuting" : "Muting";
  try {
    await post("mute", !isMuted);
    muteFailure = "";
  } catch (error) {
    muteFailure = `${verb} failed: ${error.message}.`;
  }
}

export function showControls(view) {
  const isUsable = view.hasDecoder && !view.halt;
  if (view.isMuted !== isMuted) muteFailure = "";
  isMuted = view.isMuted;
  write(byId("mute"), isMuted ? "Unmute" : "Mute");
  byId("grammar").hidden = !view.hasDecoder;
  byId("mute").disabled = !isUsable;
  byId("try").disabled = !isUsable || isSwitching;
  byId("restore").disabled = !isUsable || isSwitching || !isTrial;
  if (isUsable && view.grammarHash && view.grammarHash !== shownHash) {
    shownHash = view.grammarHash;
    loadGrammars();
  }
}

byId("mute").onclick = toggleMute;
byId("try").onclick = () => switchGrammar("grammar", byId("draft").value, "Listening for it now.");
byId("restore").onclick = () => switchGrammar("restore", null, "The earlier grammar is back.");
