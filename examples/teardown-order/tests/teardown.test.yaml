name: the binding outlasts the Database that needs it
given:
  - apiVersion: example.com/v1
    kind: Database
    metadata: { name: orders, namespace: shop, finalizers: [example.com/backup] }
    spec: { serviceAccountName: orders-operator }
  - &binding
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: { name: orders-operator, namespace: shop, labels: { example.com/needed: "" } }
    roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: orders-operator }
    subjects: [{ kind: ServiceAccount, name: orders-operator, namespace: shop }]
delete:
  - { apiVersion: example.com/v1, kind: Database, metadata: { name: orders, namespace: shop } }
  - {
      apiVersion: rbac.authorization.k8s.io/v1,
      kind: RoleBinding,
      metadata: { name: orders-operator, namespace: shop },
    }
expect:
  present: [*binding]
