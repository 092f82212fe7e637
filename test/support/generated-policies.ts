import fc from "fast-check";
import { rule } from "./admission-policy.ts";

const { constantFrom: pick, record } = fc;
const partial = (model) => record(model, { requiredKeys: [], noNullPrototype: true });
const few = (item, minLength = 0) => fc.array(item, { minLength, maxLength: 3 });
const often = (usual, rare) => fc.oneof({ arbitrary: usual, weight: 4 }, { arbitrary: rare, weight: 1 });

const VALIDATIONS = [
  "object.spec.replicas + 1 <= int(params.data.max)",
  "object.spec.?replicas.orValue(1) % 2 == 1",
  "object.spec.replicas > 1.5 || object.spec.containers.size() > 1",
  "variables.containers.all(c, c.image.matches(r'^registry\\.example/[a-z]+(:\\d+)?$'))",
  "variables.containers.exists(c, c.privileged)",
  "variables.containers.all(i, c, i == 0 || !c.?privileged.orValue(false))",
  "variables.containers.all(c, !has(c.memory) || quantity(c.memory).isLessThan(quantity('1Gi')))",
  "sets.contains(['nginx', 'registry.example/app'], variables.images)",
  "variables.images.exists_one(image, image.split(':').size() == 2)",
  "cidr('10.0.0.0/8').containsIP(object.spec.address)",
  "!isURL(string(object.spec.address)) || url(object.spec.address).getPort() == ''",
  "oldObject == null || object.spec == oldObject.spec",
  "has(object.metadata.labels.constructor) == (request.operation == 'CREATE')",
  "namespaceObject.metadata.labels.env == object.metadata.labels.?env.orValue('prod')",
  "'system:masters' in request.userInfo.groups && request.name != 'b'",
];
const MESSAGES = ["'images: ' + variables.images.join(', ')", "'%s'.format([object.spec.replicas])", "' '", "'a\\nb'"];
const CONDITIONS = ["request.name != 'a'", "object.spec.replicas != 2", "namespaceObject == null", "params != null"];

const selector = pick(
  { matchLabels: { env: "prod" } },
  { matchExpressions: [{ key: "env", operator: "NotIn", values: ["test"] }] },
  { matchExpressions: [{ key: "constructor", operator: "DoesNotExist" }] },
);

const widgetRule = partial({
  operations: pick(["*"], ["CREATE"], ["UPDATE", "DELETE"]),
  resources: pick(["widgets"], ["*"], ["widgets/*"], ["widgets/status"]),
  resourceNames: pick([], [], ["a", "b"]),
  scope: pick("*", "Namespaced", "Namespaced", "Cluster"),
}).map((more) => rule("widgets", { apiGroups: ["example.com"], ...more }));

const matchResources = (least) =>
  record({
    resourceRules: few(widgetRule, least),
    excludeResourceRules: often(fc.constant([]), few(widgetRule)),
    objectSelector: often(fc.constant({}), selector),
  });

/** The specs of a policy on Widgets and of its binding. */
export const policies = record({
  policy: record({
    failurePolicy: pick("Fail", "Ignore"),
    paramKind: fc.constant({ apiVersion: "v1", kind: "ConfigMap" }),
    matchConstraints: matchResources(1),
    matchConditions: often(fc.constant([]), fc.subarray(CONDITIONS)).map((sources) =>
      sources.map((expression, index) => ({ name: `c${index}`, expression })),
    ),
    variables: fc.constant([
      { name: "containers", expression: "object.spec.containers" },
      { name: "images", expression: "variables.containers.map(c, c.image)" },
    ]),
    validations: few(
      record(
        {
          expression: pick(...VALIDATIONS),
          message: pick("first", "second"),
          messageExpression: pick(...MESSAGES),
          reason: pick("Forbidden", "Invalid", "RequestEntityTooLarge"),
        },
        { requiredKeys: ["expression"] },
      ),
      1,
    ),
    auditAnnotations: fc.oneof(
      fc.constant([]),
      fc.constant([{ key: "k", valueExpression: "string(object.spec.address)" }]),
    ),
  }),
  binding: record({
    validationActions: pick(["Deny"], ["Deny"], ["Warn"], ["Deny", "Audit"], ["Warn", "Audit"], ["Audit"]),
    matchResources: matchResources(0),
    paramRef: record({
      name: often(fc.constant("limits"), fc.constant("absent")),
      namespace: fc.constant("default"),
      parameterNotFoundAction: pick("Allow", "Deny"),
    }),
  }),
});

const container = partial({
  image: pick("nginx", "nginx:1", "registry.example/app", "registry.example/app:2", "registryXexample/app"),
  memory: pick("1Gi", "1G", "1024Mi", "500m", "lots", 7),
  privileged: pick(true, false, null, "yes"),
});

export const widgets = record({
  labels: partial({ env: pick("prod", "test"), constructor: pick("x") }),
  spec: partial({
    replicas: pick(0, 1, 2, 3, 9, -1, 1.5, "2"),
    containers: few(container),
    address: pick("10.1.2.3", "11.0.0.1", "::1", "010.0.0.1", "https://a:443/", "https://a/", 4),
  }),
});
