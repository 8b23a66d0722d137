// An utterance in words, for the headline and the list.

const DECIDERS = { sound: "sound", lips: "lips", both: "sound and lips" };
/** A device's times are Unix times, and a file's are below this. */
const LONGEST_FILE_SECONDS = 1e8;

const percent = (share) => `${Math.round(100 * share)}%`;

export function title({ status, text, reason }) {
  if (status === "final") return text;
  return reason ? `Rejected: ${reason}` : "Rejected";
}

export function place({ stream, start }) {
  return start < LONGEST_FILE_SECONDS ? `${stream}, at ${start.toFixed(1)} s` : stream;
}

export function evidence({ status, text, confidence, decided_by, audio_weight }) {
  const weight = decided_by === "both" ? ` (sound's weight ${percent(audio_weight)})` : "";
  const decider = `decided by ${DECIDERS[decided_by]}${weight}`;
  if (status === "final") return `confidence ${percent(confidence)}, ${decider}`;
  return text ? `nearest to “${text}”, ${decider}` : decider;
}

export function meaning({ intent, slots }) {
  const filled = Object.entries(slots).map(([name, value]) => `${name} = ${value}`);
  return (intent ? [`intent ${intent}`, ...filled] : filled).join(", ");
}
