// Asking lipbus. Each throws an Error whose message is fit to show.

async function ask(path, options) {
  const reply = await fetch(path, options).catch(() => {
    throw new Error("lipbus does not answer");
  });
  const answer = await reply.json();
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

export const get = (path, seconds) => ask(path, { signal: AbortSignal.timeout(seconds * 1000) });

export const post = (path, value) => ask(path, { method: "POST", body: JSON.stringify(value) });
