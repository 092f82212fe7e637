import { testArgocdInstances } from "../support/argocd-scenarios.ts";
import { describeCluster, fixture } from "../support/cluster.ts";

describeCluster("the argocd pack", () => testArgocdInstances(fixture("crds/argocd.yaml")));
