name: only a Namespace that asks for scratch space is held
given:
  - { apiVersion: v1, kind: Namespace, metadata: { name: lab, labels: { example.com/scratch: "" } } }
  - { apiVersion: v1, kind: Namespace, metadata: { name: plain } }
delete:
  - { apiVersion: v1, kind: Namespace, metadata: { name: plain } }
expect:
  present:
    - { apiVersion: v1, kind: Namespace, metadata: { name: lab, finalizers: [belay.dev/scratch-space] } }
  absent:
    - { apiVersion: v1, kind: Namespace, metadata: { name: plain } }
