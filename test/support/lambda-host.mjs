// Stands in for Lambda's runtime: loads a handler once, and invokes it for each message.
import { randomUUID } from "node:crypto";
import { pathToFileURL } from "node:url";

const loaded = import(pathToFileURL(process.argv[2]).href);
process.on("disconnect", () => process.exit());
process.on("message", async ({ id, event, timeoutMs }) => {
  let answer;
  try {
    const { handler } = await loaded;
    const deadline = Date.now() + timeoutMs;
    const context = { awsRequestId: randomUUID(), getRemainingTimeInMillis: () => deadline - Date.now() };
    answer = { reply: await handler(event, context) };
  } catch (error) {
    answer = { error: error.stack };
  }
  // Lambda may freeze the instance now, so only what is logged before this mark counts.
  process.stdout.write(`${JSON.stringify({ ended: id, ...answer })}\n`);
});
