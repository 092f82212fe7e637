import { existsSync, readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { test } from "vitest";
import { describeCluster } from "../support/cluster.ts";
import { testFleetHub } from "../support/fleet-hub.ts";

const folder = fileURLToPath(new URL("../../../shared/data/crds/fleet/", import.meta.url));

if (existsSync(folder)) {
  const crds = readdirSync(folder).flatMap((name) => (name.endsWith(".yaml") ? folder + name : []));
  describeCluster("the kubefleet pack on Fleet's own CRDs", () => testFleetHub(crds));
} else {
  test.skip("the kubefleet pack on Fleet's own CRDs, which needs ../shared/data/crds/fleet");
}
