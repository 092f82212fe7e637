export interface Rule {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
  readonly resourceNames?: readonly string[];
}

function rule(apiGroup: string, resources: string, verbs: string): Rule {
  return { apiGroups: [apiGroup], resources: resources.split(" "), verbs: verbs.split(" ") };
}

const BATCH = rule("batch", "jobs cronjobs cronjobs/finalizers", "create update");

export const EVERYTHING = [rule("*", "*", "*")];

export const DEX = [rule("", "secrets configmaps", "get list watch")];

export const SERVER = [
  rule("*", "*", "get patch delete"),
  rule("", "secrets configmaps", "create get list watch update patch delete"),
  rule("argoproj.io", "applications applicationsets appprojects", "create get list watch update delete patch"),
  rule("", "events", "create list"),
  BATCH,
];

export const SERVER_CLUSTER_WIDE = [
  rule("*", "*", "get delete patch"),
  rule("argoproj.io", "applications applicationsets", "list watch"),
  rule("", "events", "list"),
  BATCH,
];

export const REDIS_HA = [rule("", "endpoints", "get")];

export const OPENSHIFT_NON_ROOT: Rule = {
  ...rule("security.openshift.io", "securitycontextconstraints", "use"),
  resourceNames: ["nonroot-v2"],
};

export const APPLICATIONS = rule("argoproj.io", "applications", "create get list patch update watch delete");
export const APPLICATION_SETS = rule("argoproj.io", "applicationsets", "create get list patch update watch delete");
