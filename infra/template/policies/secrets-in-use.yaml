# yaml-language-server: $schema=../node_modules/belay/dist/schemas/policy.json

# A hold: a Secret labelled protect=true stays while a Pod mounts it.
apiVersion: belay.dev/v1alpha1
kind: Hold
metadata:
  name: secrets-in-use
spec:
  match:
    resources: [v1/secrets]
    selector:
      matchLabels: { protect: "true" }
  whileReferencedBy:
    - resource: v1/pods
      names: object.spec.?volumes.orValue([]).filter(v, has(v.secret)).map(v, v.secret.secretName)
