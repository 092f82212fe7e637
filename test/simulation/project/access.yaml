apiVersion: belay.dev/v1alpha1
kind: Access
metadata: { name: devs }
spec:
  subjects: [{ kind: Group, name: devs }, { kind: User, name: bob }]
  roleRef: { kind: ClusterRole, name: edit }
  namespaceSelector: { matchLabels: { team: web } }
---
apiVersion: belay.dev/v1alpha1
kind: Access
metadata: { name: ops }
spec:
  subjects: [{ kind: Group, name: ops }]
  roleRef: { kind: ClusterRole, name: view }
  namespaces: [three]
