# What the simulator and the soak run: every pack and every YAML kind.
policies:
  - pack: kubefleet
  - pack: rancher
    with: { maxHold: 1h }
  - pack: rbac
  - pack: argocd
    with: { clusterConfigNamespaces: [one] }
  - pack: solar
  - file: lasting.yaml
  - file: access.yaml
