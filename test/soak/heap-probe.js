// Preloaded into each of the soak's processes: tells its live heap when asked, and ends with the soak.
process.on("message", () => {
  globalThis.gc();
  process.send({ heap: process.memoryUsage().heapUsed });
});
process.on("disconnect", () => process.exit(1));
