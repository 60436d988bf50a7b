# Change the settings here, then, on the cluster that manages the hubs: kubectl apply -k deploy/manifests/addon
# It follows the Placement fleetwire/fleetwire-hubs, and each hub logs in with SCRAM-SHA-512.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [resources.yaml]
configMapGenerator:
  - name: settings
    literals:
      - FLEETWIRE_KAFKA=kafka:9093
    options:
      annotations: {config.kubernetes.io/local-config: "true"}  # it is not applied
images:
  - name: fleetwire-exporter
    newName: fleetwire-exporter  # where you pushed it
replacements:
  - source: {kind: ConfigMap, name: settings, fieldPath: data.FLEETWIRE_KAFKA}
    targets:
      - select: {kind: AddOnTemplate}
        fieldPaths:
          - spec.agentSpec.workload.manifests.[kind=Deployment].spec.template.spec.containers.0.env.[name=FLEETWIRE_KAFKA].value
