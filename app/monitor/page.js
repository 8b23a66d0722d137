// Asks lipbus for its state over and over, and hands it to each part of the page.

import { showStream } from "./charts.js";
import { muteFailure, showControls } from "./controls.js";
import { byId, clock } from "./dom.js";
import { chosenSource, showHistory } from "./history.js";
import { get } from "./requests.js";
import { showStatus } from "./status.js";

const PATIENCE_SECONDS = 3;
const RETRY_MILLISECONDS = 500;

let state = null;
let isAnswering = true;

/** Why nothing on the page is live, or "" if it is. */
function haltOf({ ending, isSuspended }) {
  if (ending?.error) return `The run failed at ${clock(ending.time)}: ${ending.error}`;
  if (ending) return `The run ended at ${clock(ending.time)}.`;
  if (!isAnswering) return "lipbus does not answer. It may be suspended, or have been killed.";
  return isSuspended ? "lipbus is suspended." : "";
}

function show() {
  if (!state) return;
  const halt = haltOf(state);
  const source = chosenSource();
  // An answer that was asked for before the choice changed is of another source.
  const isCurrent = !halt && [state.stream?.name, ""].includes(source);
  const problems = [muteFailure, ...state.problems].filter(Boolean);
  const view = { ...state, halt, problems, stream: isCurrent ? state.stream : null };
  showStatus(view);
  showControls(view);
  if (halt || !document.hidden) showStream(view, source);
}

byId("source").addEventListener("change", show);

while (!state?.ending) {
  const query = new URLSearchParams({ source: chosenSource(), cursor: state?.cursor ?? "" });
  const answer = await get(`state?${query}`, PATIENCE_SECONDS).catch(() => null);
  isAnswering = answer !== null;
  if (answer) showHistory((state = answer));
  show();
  if (!answer) await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS));
}
