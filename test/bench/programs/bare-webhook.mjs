// The floor for warm admission: it parses the review and applies the rule.
// Given lines as arguments, it also writes them for each denial: the least that any logger could cost.
import { readFileSync, writeSync } from "node:fs";
import { createServer } from "node:https";

const lines = process.argv.slice(2).map((line) => Buffer.from(`${line}\n`));
const tls = { cert: readFileSync(process.env.SSL_CERT_PATH), key: readFileSync(process.env.SSL_KEY_PATH) };
const server = createServer(tls, (incoming, outgoing) => {
  const chunks = [];
  incoming.on("data", (chunk) => chunks.push(chunk));
  incoming.on("end", () => {
    const { apiVersion, kind, request } = JSON.parse(Buffer.concat(chunks).toString());
    const allowed = request.userInfo.groups.includes("system:masters");
    const status = allowed ? undefined : { code: 403, message: `${request.userInfo.username} is no administrator` };
    if (!allowed) for (const line of lines) writeSync(1, line);
    const body = JSON.stringify({ apiVersion, kind, response: { uid: request.uid, allowed, status } });
    outgoing
      .writeHead(200, { "content-type": "application/json", "content-length": Buffer.byteLength(body) })
      .end(body);
  });
});
server.listen(0, "127.0.0.1", () => process.send(server.address().port));
