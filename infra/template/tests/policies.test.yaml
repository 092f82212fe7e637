name: a protected namespace cannot be deleted
request:
  operation: DELETE
  user: alice
  object: { apiVersion: v1, kind: Namespace, metadata: { name: shop, labels: { protect: "true" } } }
expect:
  allowed: false
  message: shop is protected
---
name: developers may view the web team's namespaces, and no other
given:
  - { apiVersion: v1, kind: Namespace, metadata: { name: shop, labels: { team: web } } }
  - { apiVersion: v1, kind: Namespace, metadata: { name: ledger } }
expect:
  present:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: { name: developers, namespace: shop }
      subjects: [{ kind: Group, name: devs }]
  absent:
    - { apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: { name: developers, namespace: ledger } }
---
name: a protected Secret stays while a Pod mounts it
given:
  - &secret { apiVersion: v1, kind: Secret, metadata: { name: db, namespace: shop, labels: { protect: "true" } } }
  - apiVersion: v1
    kind: Pod
    metadata: { name: app, namespace: shop }
    spec: { volumes: [{ name: db, secret: { secretName: db } }] }
delete: [*secret]
expect:
  present: [*secret]
