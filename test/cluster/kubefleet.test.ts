import { describeCluster, openCrd } from "../support/cluster.ts";
import { testFleetHub } from "../support/fleet-hub.ts";

const versions = ["v1beta1", "v1"];

describeCluster("the kubefleet pack", () =>
  testFleetHub([
    openCrd("cluster.kubernetes-fleet.io", "MemberCluster", { versions, scope: "Cluster" }),
    openCrd("placement.kubernetes-fleet.io", "Work", { versions }),
  ]),
);
