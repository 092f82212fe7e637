import { startCluster } from "../cluster.ts";
import { mapValues, ratio, rounds } from "../figures.ts";
import { ALLOWED, DENIED, startBelay, startFloor } from "../identity-rule.ts";
import { load } from "../load.ts";
import { startPepr } from "../pepr.ts";

async function* compare(servers, review, { connections, count, targets = {} }) {
  await rounds(1, servers, (server) => load(server, review, { connections, ms: 1500 }));
  const results = await rounds(count, servers, (server) => load(server, review, { connections, ms: 150 }));
  const [perSecond, p99] = ["perSecond", "p99"].map((key) => mapValues(results, (all) => all.map((one) => one[key])));
  const what = `${review === DENIED ? "Denials" : "Allows"}, ${connections} connection${connections > 1 ? "s" : ""}`;
  const unit = "reviews/s";
  yield ratio(`${what}: throughput over the floor's`, perSecond, ["Belay", "floor"], { unit, atLeast: targets.floor });
  yield ratio(`${what}: throughput over Pepr's`, perSecond, ["Belay", "Pepr"], { unit, atLeast: targets.pepr });
  yield ratio(`${what}: p99 over Pepr's`, p99, ["Belay", "Pepr"], { unit: "µs", atMost: targets.p99 });
}

export async function* warm() {
  const servers = {
    Belay: await startBelay(),
    floor: await startFloor(),
    "floor again": await startFloor(),
    Pepr: await startPepr(await startCluster()),
  };
  const targets = { floor: 0.8, pepr: 2.5, p99: 0.5 };
  for (const connections of [1, 16]) yield* compare(servers, ALLOWED, { connections, count: 31, targets });
  yield* compare(servers, DENIED, { connections: 16, count: 15, targets });

  // Taken under load and last, when each heap has grown and Belay has loaded its logger.
  const resident = await rounds(5, servers, async (server) => {
    await load(server, ALLOWED, { connections: 16, ms: 150 });
    return server.residentMB();
  });
  const peak = process.platform === "linux" && mapValues(servers, (server) => [server.peakMB()]);
  for (const [what, results] of Object.entries({ "Admission memory": resident, "Peak admission memory": peak })) {
    if (!results) continue;
    yield ratio(`${what} over the floor's`, results, ["Belay", "floor"], { unit: "MB", atMost: 1.3 });
    yield ratio(`${what} over Pepr's`, results, ["Belay", "Pepr"], { unit: "MB", atMost: 0.5 });
  }
}
