// How things stand: the headline, the line of what is wrong, and the table of nodes.

import { byId, clock, element, write } from "./dom.js";
import { latest } from "./history.js";
import { evidence, place, title } from "./wording.js";

const HEADLINE_SECONDS = 6;
const NOTICE_SECONDS = 10;

function headline({ time, halt, isMuted, nodes }) {
  if (halt) return ["Not listening", "quiet", ""];
  if (isMuted) return ["Muted", "quiet", "Nothing that is said counts."];
  const last = latest("final", "rejected");
  if (last && time - last.time < HEADLINE_SECONDS) {
    const { words } = last;
    const about = `${clock(last.time)}, ${evidence(words)}. From ${place(words)}`;
    return [title(words), words.status, about];
  }
  const isStarting = nodes.some(({ state }) => state === "starting");
  return [isStarting ? "Starting …" : "Waiting for a command", "quiet", ""];
}

function showCondition({ time, halt, ending, problems }) {
  const notice = latest("notice");
  const recent = notice && time - notice.time < NOTICE_SECONDS ? [notice.text] : [];
  const wrong = halt || [...problems, ...recent].join(" ");
  const isBad = ending ? ending.error : wrong;
  write(byId("condition"), wrong || "No faults now.", isBad ? "bad" : "");
}

function showNodes({ nodes, halt, ending }) {
  nodes.forEach(({ name, state, rate, delay, faults, restarts }, number) => {
    const row = byId("nodes").rows[number] ?? byId("nodes").insertRow();
    const isWell = halt || ["running", "muted", "starting", "unused"].includes(state);
    const figure = (value) => (halt || value === null ? "–" : value.toFixed(0));
    const cells = [
      [name],
      [halt ? (ending ? "ended" : "unknown") : state, !isWell],
      [figure(rate)],
      [figure(delay)],
      [faults, faults > 0],
      [restarts, restarts > 0],
    ];
    cells.forEach(([text, isBad], column) => {
      write(row.cells[column] ?? row.appendChild(element("td")), `${text}`, isBad ? "bad" : "");
    });
  });
}

export function showStatus(view) {
  const [said, look, about] = headline(view);
  write(byId("said"), said, look);
  write(byId("about"), about);
  const partial = view.isMuted ? "" : view.stream?.partial;
  write(byId("partial"), partial ? `Hearing: ${partial} …` : "");
  showCondition(view);
  showNodes(view);
}
