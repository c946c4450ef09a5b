// Sends `login`, and resolves to the milliseconds until the frame after its row is in the feed.
async (anyRow, login) => {
  const rows = anyRow.parentElement.children;
  const newest = () => Math.max(...[...rows].map((row) => Number(row.dataset.seq ?? 0)));
  const before = newest(), started = performance.now();
  const headers = { "Content-Type": "application/json" };
  await fetch("/api/v1/attempts", { method: "POST", headers, body: JSON.stringify(login) });
  while (newest() === before) {
    if (performance.now() - started > 10000) throw new Error("The attempt was not drawn.");
    await new Promise(requestAnimationFrame);
  }
  await new Promise(requestAnimationFrame);
  return performance.now() - started;
}
