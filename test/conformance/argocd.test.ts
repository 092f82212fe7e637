import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { test } from "vitest";
import { testArgocdInstances } from "../support/argocd-scenarios.ts";
import { describeCluster } from "../support/cluster.ts";

const crd = fileURLToPath(new URL("../../../shared/data/crds/argocd/argoproj.io_argocds.yaml", import.meta.url));

if (existsSync(crd)) describeCluster("the argocd pack on the operator's own CRD", () => testArgocdInstances(crd));
else test.skip("the argocd pack on the operator's own CRD, which needs ../shared/data/crds/argocd");
