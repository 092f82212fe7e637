# yaml-language-server: $schema=../node_modules/belay/dist/schemas/policy.json

# A sync: the group devs may view each namespace labelled team=web, for as long as it is.
apiVersion: belay.dev/v1alpha1
kind: Access
metadata:
  name: developers
spec:
  subjects: [{ kind: Group, name: devs }]
  roleRef: { kind: ClusterRole, name: view }
  namespaceSelector:
    matchLabels: { team: web }
