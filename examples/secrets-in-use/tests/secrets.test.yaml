name: a Secret stays while a Pod reads it, and an unused one goes
given:
  - { apiVersion: v1, kind: Secret, metadata: { name: used, namespace: web, labels: { protect: "true" } } }
  - { apiVersion: v1, kind: Secret, metadata: { name: unused, namespace: web, labels: { protect: "true" } } }
  - apiVersion: v1
    kind: Pod
    metadata: { name: app, namespace: web }
    spec:
      containers:
        - name: app
          image: app
          env: [{ name: PASSWORD, valueFrom: { secretKeyRef: { name: used, key: password } } }]
delete:
  - { apiVersion: v1, kind: Secret, metadata: { name: used, namespace: web } }
  - { apiVersion: v1, kind: Secret, metadata: { name: unused, namespace: web } }
expect:
  present:
    - { apiVersion: v1, kind: Secret, metadata: { name: used, namespace: web, finalizers: [belay.dev/secrets-in-use] } }
  absent:
    - { apiVersion: v1, kind: Secret, metadata: { name: unused, namespace: web } }
