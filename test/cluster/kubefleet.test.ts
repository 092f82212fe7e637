import { describeCluster } from "../support/cluster.ts";
import { testFleetHub } from "../support/fleet-hub.ts";
import { openCrd } from "../support/objects.ts";

const versions = ["v1beta1", "v1"];

describeCluster("the kubefleet pack", () =>
  testFleetHub([
    openCrd("cluster.kubernetes-fleet.io", "MemberCluster", { versions, scope: "Cluster" }),
    openCrd("placement.kubernetes-fleet.io", "Work", { versions }),
  ]),
);
