# A Secret labelled protect=true cannot vanish from under a Pod that has not finished.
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
      names: |
        object.?status.?phase.orValue("") in ["Succeeded", "Failed"] ? [] :
          object.spec.?volumes.orValue([]).filter(v, has(v.secret)).map(v, v.secret.secretName)
          + object.spec.?volumes.orValue([])
              .map(v, v.?projected.?sources.orValue([])).flatten()
              .filter(s, has(s.secret)).map(s, s.secret.name)
          + object.spec.?imagePullSecrets.orValue([]).map(s, s.name)
          + (object.spec.containers + object.spec.?initContainers.orValue([])).map(c,
              c.?envFrom.orValue([]).filter(e, has(e.secretRef)).map(e, e.secretRef.name)
              + c.?env.orValue([]).filter(e, e.?valueFrom.?secretKeyRef.hasValue()).map(e, e.valueFrom.secretKeyRef.name)
            ).flatten()
