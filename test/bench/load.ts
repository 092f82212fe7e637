// An HTTP client on raw TLS. `node:https` costs more as a client than as a server, and would hide the server's cost.
import { once } from "node:events";
import { connect } from "node:tls";
import { LOOPBACK } from "../../infra/local/loopback.ts";
import { quantile, range } from "./figures.ts";

function requestBytes({ path, headers = {} }, body) {
  const all = { host: LOOPBACK, "content-type": "application/json", "content-length": Buffer.byteLength(body) };
  const lines = Object.entries({ ...all, ...headers }).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.from(`POST ${path} HTTP/1.1\r\n${lines.join("")}\r\n${body}`);
}

/** Sends the request again on each whole reply, for as long as `replied` says so. */
function repeat(socket, request, replied) {
  return new Promise((resolve, reject) => {
    let reply = "";
    let sentAt;
    function send() {
      reply = "";
      sentAt = performance.now();
      socket.write(request);
    }
    socket.on("error", reject).on("close", () => reject(new Error(`the server hung up after: ${reply}`)));
    socket.setTimeout(30_000, () => reject(new Error(`no whole reply came: ${reply}`)));
    socket.removeAllListeners("data").on("data", (chunk) => {
      reply += chunk.latin1Slice();
      const head = reply.indexOf("\r\n\r\n");
      const length = Number(/content-length: (\d+)/i.exec(reply)?.[1]);
      if (head < 0 || !(reply.length >= head + 4 + length)) return;
      if (replied(reply, performance.now() - sentAt)) send();
      else resolve();
    });
    send();
  });
}

/** Keeps each connection busy for `ms`, or with 0 asks once. Every reply must contain `expected`, so that no error counts as speed. */
export async function load(server, { body, expected }, { connections = 1, ms }) {
  const sockets = range(connections).map(() => connect({ host: LOOPBACK, port: server.port, ca: server.ca }));
  try {
    await Promise.all(sockets.map((socket) => once(socket.setNoDelay(), "secureConnect")));
    const request = requestBytes(server, body);
    // The first exchange on a connection also ends its handshake, so a timed run leaves it out.
    if (ms > 0) await Promise.all(sockets.map((socket) => repeat(socket, request, () => false)));
    const times = [];
    const started = performance.now();
    let wrong;
    function replied(reply, took) {
      if (!reply.includes(expected)) wrong = reply;
      times.push(took);
      return wrong === undefined && performance.now() - started < ms;
    }
    await Promise.all(sockets.map((socket) => repeat(socket, request, replied)));
    const perSecond = times.length / ((performance.now() - started) / 1000);
    if (wrong !== undefined) throw new Error(`expected ${expected}, and got: ${wrong}`);
    return { perSecond, p50: quantile(times, 0.5) * 1000, p99: quantile(times, 0.99) * 1000 };
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}
