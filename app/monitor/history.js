// The lists of what was heard and of notices, and the choice of a source. They outlast the run.

import { byId, clock, element, write } from "./dom.js";
import { evidence, meaning, place, title } from "./wording.js";

/** Each kind's entries, oldest first, with their items in the list. */
const kept = { final: [], rejected: [], notice: [] };
const sources = new Set();

export const chosenSource = () => byId("source").value;

const isChosen = ({ words }) => !words || [words.stream, ""].includes(chosenSource());

/** The newest entry of those kinds, from the chosen source. */
export function latest(...kinds) {
  const newest = kinds.map((kind) => kept[kind].findLast(isChosen)).filter(Boolean);
  return newest.sort((a, b) => a.time - b.time).at(-1);
}

function offerSource(name) {
  if (!name || sources.has(name)) return;
  sources.add(name);
  byId("source").add(new Option(name, name));
}

function addEntry(entry, limit) {
  const { time, words, text } = entry;
  const kind = words?.status ?? "notice";
  const item = element("li", "", kind);
  item.append(element("time", clock(time)), words ? element("b", title(words)) : text);
  if (words) {
    const lines = [evidence(words), meaning(words), place(words)].filter(Boolean);
    item.append(...lines.map((line) => element("small", line)));
    offerSource(words.stream);
  }
  byId(words ? "heard" : "notices").prepend(item);
  kept[kind].push({ ...entry, item });
  if (kept[kind].length > limit) kept[kind].shift().item.remove();
}

function filter() {
  const [commands, rejections] = [kept.final, kept.rejected].map((entries) => {
    for (const entry of entries) entry.item.hidden = !isChosen(entry);
    return entries.filter(isChosen).length;
  });
  write(byId("tally"), `(${commands} accepted, ${rejections} rejected)`);
}

export function showHistory({ entries, areAllEntries, keptEntries, playing }) {
  if (areAllEntries) {
    for (const old of Object.values(kept)) old.splice(0).forEach(({ item }) => item.remove());
  }
  for (const entry of entries) addEntry(entry, keptEntries);
  playing.forEach(offerSource);
  if (entries.length) filter();
}

byId("source").addEventListener("change", filter);
