// The floor for a release: when one of its Rancher clusters goes, it reads the binding of that name and patches it.
import { createInterface } from "node:readline";
import { call, open } from "./bare-client.mjs";

const input = await open("GET", "/apis/management.cattle.io/v3/clusters?watch=true");
process.send("watching");
for await (const line of createInterface({ input })) {
  const { type, object } = JSON.parse(line);
  if (type !== "DELETED" || !object.metadata.name.startsWith(process.argv[2])) continue;
  const path = `/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/${object.metadata.name}`;
  const { resourceVersion } = (await call("GET", path)).metadata;
  await call("PATCH", path, { metadata: { resourceVersion, finalizers: null } });
}
