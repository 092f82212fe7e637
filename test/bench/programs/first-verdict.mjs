// Loads a handler, invokes it once, and writes its reply to descriptor 3, apart from its log.
import { writeSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { handler } = await import(pathToFileURL(process.argv[2]));
const { body } = await handler(JSON.parse(process.argv[3]), {
  awsRequestId: "1",
  getRemainingTimeInMillis: () => 10_000,
});
writeSync(3, body);
