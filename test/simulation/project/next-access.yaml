apiVersion: belay.dev/v1alpha1
kind: Access
metadata: { name: devs }
spec:
  subjects: [{ kind: Group, name: devs }]
  roleRef: { kind: ClusterRole, name: view }
  namespaceSelector: { matchLabels: { team: web } }
